// Numbers with their units, in powers of 1000 as everywhere in testbed.

const PREFIXES = ['', 'k', 'M', 'G'];

// The factor and the prefix that suit a value.
export function scaleFor(value) {
  const wanted = Math.floor(Math.log10(value || 1) / 3);
  const power = Math.max(0, Math.min(PREFIXES.length - 1, wanted));
  return { factor: 1000 ** power, prefix: PREFIXES[power] };
}

export function amount(value, unit) {
  const { factor, prefix } = scaleFor(value);
  return `${Number((value / factor).toPrecision(3))} ${prefix}${unit}`;
}
