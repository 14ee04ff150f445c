// Decimal numbers to the nearest double, or to a refusal where that would take more than 106 bits to decide.
#pragma once

__host__ __device__ inline bool is_digit(unsigned char c) { return c >= '0' && c <= '9'; }

// digits * 10^exponent, carried as an unevaluated sum of two doubles.
__host__ __device__ inline bool scale_decimal(unsigned long long digits, int exponent, double& value) {
    constexpr int EXACT_POWERS = 22, SAFE_EXPONENT = 250;  // past that, the low part would underflow
    if (abs(exponent) > SAFE_EXPONENT) return false;
    double high = digits, low = static_cast<long long>(digits - static_cast<unsigned long long>(high));
    for (int left = abs(exponent); left > 0;) {
        double power = 1;
        for (int i = 0; i < EXACT_POWERS && left > 0; ++i, --left) power *= 10;
        const double rounded = exponent > 0 ? high * power : high / power;
        low = exponent > 0 ? fma(high, power, -rounded) + low * power : (fma(-rounded, power, high) + low) / power;
        high = rounded;
    }
    // The sum is good to about 2^-98 of itself. If so much either way changes nothing, it rounds correctly.
    const double doubt = high * 0x1p-90;
    value = high + (low + doubt);
    return value == high + (low - doubt);
}

// Reads a number such as 12, .5 or 1.e-3, and moves `at` past it. The text ends with a zero byte.
__host__ __device__ inline bool read_decimal(const unsigned char*& at, double& value) {
    constexpr unsigned long long FULL = 1000000000000000000;  // another digit would not fit
    unsigned long long digits = 0;
    int exponent = 0, count = 0;
    for (bool fraction = false;; ++at) {
        if (*at == '.' && !fraction) {
            fraction = true;
        } else if (is_digit(*at)) {
            if (digits >= FULL) return false;
            digits = 10 * digits + (*at - '0');
            exponent -= fraction;
            ++count;
        } else {
            break;
        }
    }
    if (*at == 'e' || *at == 'E') {
        const bool negative = *++at == '-';
        at += negative || *at == '+';
        if (!is_digit(*at)) return false;
        int written = 0;
        for (; is_digit(*at); ++at) {
            written = 10 * written + (*at - '0');
            if (written > 9999) return false;
        }
        exponent += negative ? -written : written;
    }
    return count > 0 && scale_decimal(digits, exponent, value);
}
