#ifndef PROTO_VERSION_H
#define PROTO_VERSION_H

#define VERSION "0.1.0"

#endif
