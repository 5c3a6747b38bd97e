/* A board's hooks for the self-test, with a timer that advances at each reading. */
#include <stdio.h>

static unsigned ticks;

#define ES_PRINT(text) fputs(text, stdout)
#define ES_TIMER() (ticks += 168)
#define ES_TIMER_HZ 168000000
#define ES_BOARD "STM32F407"
