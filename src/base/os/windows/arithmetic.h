/* What fma and fmaf do on a processor that has no instruction for them. */
#ifndef CG_OS_ARITHMETIC_H
#define CG_OS_ARITHMETIC_H

double win_slow_fma(double a, double b, double c);
float win_slow_fmaf(float a, float b, float c);

#endif
