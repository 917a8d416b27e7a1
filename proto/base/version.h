#pragma once

#define VERSION "0.1.0"
#define APPLICATION_ID 0x5054554e /* "PTUN", in the header of every database */
