// JSON whose numbers keep every digit. One that JavaScript would write differently is held as its own text.

const keepDigits = (_, value, context) =>
  typeof value === "number" && JSON.rawJSON && String(value) !== context.source ? JSON.rawJSON(context.source) : value;

export const parse = (source) => (source ? JSON.parse(source, keepDigits) : undefined);

export const indent = (value) => JSON.stringify(value, null, 2);

/** A number that is held as text is not one. */
export const isObject = (value) => value instanceof Object && !Array.isArray(value);
