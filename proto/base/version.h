/* This header identifies the release and its database files. pyproject.toml reads the Python
 * package's version from it. */
#pragma once

#define VERSION "0.1.0"
#define APPLICATION_ID 0x5054554e /* "PTUN", in the header of every database */
