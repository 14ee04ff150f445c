// Numbers for people, for the values that a chart chooses itself.

const SCALES = {
    seconds: [
        [1, 's'],
        [1e-3, 'ms'],
        [1e-6, 'µs'],
        [1e-9, 'ns'],
    ],
    bytes: [
        [2 ** 30, 'GiB'],
        [2 ** 20, 'MiB'],
        [1, 'B'],
    ],
};

// A whole count keeps all its digits, unless it is to be `rounded`.
export function quantity(value, unit, rounded = false, digits = 3) {
    const scales = Object.hasOwn(SCALES, unit) ? SCALES[unit] : [[1, unit === 'unit' ? '' : unit]];
    const [scale, name] = scales.find(([size]) => Math.abs(value.toPrecision(digits)) >= size) ?? scales.at(-1);
    const whole = !rounded && unit !== 'seconds' && Number.isInteger(value / scale);
    const options = whole ? {} : {minimumSignificantDigits: digits, maximumSignificantDigits: digits};
    return `${(value / scale).toLocaleString('en', options)} ${name}`.trim();
}

// Labels for an axis, with as few digits as tell them apart. A unit without a scale is left to the page.
export function ticks(values, unit) {
    const shown = values.filter((value) => value !== null);
    const label = (value, digits) =>
        value ? quantity(value, Object.hasOwn(SCALES, unit) ? unit : 'unit', true, digits) : '0';
    let digits = 3;
    while (digits < 10 && new Set(shown.map((value) => label(value, digits))).size < shown.length) digits++;
    return values.map((value) => (value === null ? '' : label(value, digits).replace(/\.0+\b|(\.\d*[1-9])0+\b/, '$1')));
}
