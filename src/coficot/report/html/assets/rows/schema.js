// JSON whose numbers keep their digits, and what a JSON Schema finds wrong with it.

class Digits {
  constructor(text) { this.text = text; }
  valueOf() { return Number(this.text); }
}

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$/;
const isRecord = (value) => typeName(value) === "object";
const parseJson = (text) => JSON.parse(text, (_, value, context) => (typeof value === "number" ? new Digits(context?.source ?? String(value)) : value));

function jsonText(value) {
  if (value instanceof Digits) return value.text;
  if (Array.isArray(value)) return `[${value.map(jsonText).join(", ")}]`;
  if (isRecord(value)) return `{${Object.entries(value).map(([name, own]) => `${JSON.stringify(name)}: ${jsonText(own)}`).join(", ")}}`;
  return JSON.stringify(value);
}

function typeName(value) {
  if (value instanceof Digits || typeof value === "number") return Number.isInteger(+value) ? "integer" : "number";
  return value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
}

const canonical = (value) => JSON.stringify(value, (_, own) =>
  (own instanceof Digits ? +own : isRecord(own) ? Object.fromEntries(Object.entries(own).sort()) : own));

/** With what its `$ref` points to. */
function resolved(schema, root, depth = 0) {
  if (!isRecord(schema)) return schema === false ? { not: {} } : {};
  const { $ref, ...own } = schema;
  if (!$ref?.startsWith("#") || depth > 20) return own;
  const steps = decodeURIComponent($ref).split("/").slice(1).map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  return { ...resolved(steps.reduce((at, step) => at?.[step], root), root, depth + 1), ...own };
}

const WANTED = { integer: "a whole number", number: "a number", string: "text", boolean: "yes or no", array: "a list", object: "an object", null: "nothing" };
const isDate = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && new Date(text).toJSON()?.startsWith(text);
const isTime = (text) => /^([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?$/i.test(text);
const FORMATS = new Map([
  ["date", [isDate, "a date such as 2024-05-31"]],
  ["time", [isTime, "a time such as 19:30:00"]],
  ["date-time", [(text) => isDate(text.slice(0, 10)) && isTime(text.slice(11)), "a date and time such as 2024-05-31T19:30:00Z"]],
]);

/** A pattern that JavaScript cannot read is left to the run. */
function matches(pattern, text) {
  for (const flags of ["u", ""]) {
    try { return new RegExp(pattern, flags).test(text); } catch {}
  }
  return true;
}

/** Each is a path, and a sentence. */
function problems(given, value, root, path = []) {
  const schema = resolved(given, root);
  const own = ownProblem(schema, value);
  if (own) return [[path, own]];
  const against = (other) => problems(other, value, root, path);
  const inside = (other, step) => problems(other, value[step], root, [...path, step]);
  const found = [...(schema.allOf ?? []), schema.if && (against(schema.if).length ? schema.else : schema.then)].flatMap((other) => (other == null ? [] : against(other)));
  for (const branches of [schema.anyOf, schema.oneOf].filter(Boolean)) {
    const each = branches.map(against);
    const fitting = each.filter((list) => !list.length).length;
    if (!fitting) found.push(...(each.find((_, place) => branches[place].type !== "null") ?? each[0]));
    else if (fitting > 1 && branches === schema.oneOf) found.push([path, "This fits more than one of the choices."]);
  }
  if (schema.not && !against(schema.not).length) found.push([path, "This is not allowed."]);
  if (Array.isArray(value)) found.push(...value.flatMap((_, place) => inside(schema.prefixItems?.[place] ?? schema.items, place)));
  if (!isRecord(value)) return found;
  for (const name of Object.keys(value)) {
    const patterned = Object.entries(schema.patternProperties ?? {}).filter(([pattern]) => matches(pattern, name)).map(([, other]) => other);
    const named = [...(Object.hasOwn(schema.properties ?? {}, name) ? [schema.properties[name]] : []), ...patterned];
    found.push(...(named.length ? named : [schema.additionalProperties]).flatMap((other) => inside(other, name)));
  }
  const required = [...(schema.required ?? []), ...Object.keys(value).flatMap((name) => schema.dependentRequired?.[name] ?? [])];
  return [...found, ...required.filter((name) => !Object.hasOwn(value, name)).map((name) => [[...path, name], "This is required."])];
}

function ownProblem(schema, value) {
  const [type, types] = [typeName(value), [schema.type ?? []].flat()];
  if (types.length && !types.includes(type) && !(type === "integer" && types.includes("number"))) return `Give ${types.map((own) => WANTED[own]).join(" or ")}.`;
  const allowed = "const" in schema ? [schema.const] : schema.enum;
  if (allowed && !allowed.some((own) => canonical(own) === canonical(value))) return `Give one of ${allowed.slice(0, 8).map(canonical).join(", ")}.`;
  const sized = (size, least, most, noun) => (size < least && `Give at least ${counted(least, noun)}.`) || (size > most && `Give at most ${counted(most, noun)}.`);
  if (type === "array") {
    return sized(value.length, schema.minItems, schema.maxItems, "item")
      || (schema.uniqueItems && new Set(value.map(canonical)).size < value.length && "Give each item once.");
  }
  if (type === "object") return sized(Object.keys(value).length, schema.minProperties, schema.maxProperties, "field");
  if (type === "string") {
    const [fits, form] = FORMATS.get(schema.format) ?? [];
    return sized([...value].length, schema.minLength, schema.maxLength, "character")
      || (schema.pattern && !matches(schema.pattern, value) && `This must match ${schema.pattern}.`)
      || (fits && !fits(value) && `Give ${form}.`);
  }
  if (!(value instanceof Digits)) return false;
  const times = value / schema.multipleOf;
  return (value < schema.minimum && `Give ${schema.minimum} or more.`)
    || (value > schema.maximum && `Give ${schema.maximum} or less.`)
    || (value <= schema.exclusiveMinimum && `Give more than ${schema.exclusiveMinimum}.`)
    || (value >= schema.exclusiveMaximum && `Give less than ${schema.exclusiveMaximum}.`)
    || (Math.abs(times - Math.round(times)) > 1e-9 && `Give a multiple of ${schema.multipleOf}.`);
}
