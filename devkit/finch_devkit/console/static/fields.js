// Form controls for a JSON Schema. Each `read()` gives JSON text, so that no number is rounded, or undefined.
// A control is named by its path in the value, and holds what a draft has under that name, or else its starting value.

import { h } from "./dom.js";
import { indent, isObject } from "./exact.js";
import { retype } from "./kept.js";

const SHORT_TEXT = 200;
let count = 0;

/** Follows a local $ref, and looks through "or null". */
function resolve(schema, root) {
  if (!isObject(schema)) return {};
  const { $ref, anyOf, ...rest } = schema;
  if ($ref) {
    const names = decodeURIComponent($ref).split("/").slice(1);
    const target = names.reduce(
      (node, name) => node?.[name.replaceAll("~1", "/").replaceAll("~0", "~")],
      root,
    );
    return { ...(names.length ? resolve(target, root) : {}), title: undefined, ...rest };
  }
  const choices = (anyOf ?? schema.oneOf)?.filter((each) => each.type !== "null");
  if (choices?.length === 1) return { ...resolve(choices[0], root), ...rest };
  const kinds = choices?.map((each) => resolve(each, root).type) ?? [schema.type].flat();
  const types = [...new Set(kinds)].filter((type) => type !== "null");
  return { ...schema, types, type: types.length === 1 ? types[0] : undefined };
}

/** An option's value is what one would type for it, so that a draft survives a change to or from a list. */
function spelled(value) {
  const source = JSON.stringify(value);
  return typeof value === "string" && value.trim() && asTextOrJson(value) === source ? value : source;
}

function choice(values, value) {
  const shown = (each) => (typeof each === "string" && each ? each : JSON.stringify(each));
  const options = values.map((each) => h("option", { value: spelled(each) }, shown(each)));
  const element = h("select", {}, h("option", { value: "" }, "Not sent"), options);
  element.value = spelled(value) ?? "";
  return { element, read: () => (element.value ? asTextOrJson(element.value) : undefined) };
}

/** A blank box could mean "" or nothing, so a tick says which. */
function text(schema, value, { path, typed }) {
  const short = JSON.stringify(schema.maxLength) <= SHORT_TEXT || schema.format;
  const oneLine = short && !(typed[path] ?? value)?.includes("\n");
  const element = h(oneLine ? "input" : "textarea", { value: value ?? "", dir: "auto" });
  const empty = h("input", { type: "checkbox", name: `empty ${path}`, checked: value === "" });
  return {
    element,
    extra: h("label.check.empty", {}, empty, 'Send as ""'),
    read: () => (element.value || empty.checked ? JSON.stringify(element.value) : undefined),
  };
}

function isJson(source) {
  try {
    return (JSON.parse(source), true);
  } catch {
    return false;
  }
}

/** `mend` may turn what was typed into JSON. */
function typedJson(source, name, { tag = "textarea", mend = (typed) => typed.trim() } = {}) {
  const element = h(`${tag}.mono`, { value: source ?? "", spellcheck: false, ariaLabel: name });
  const read = () => {
    if (!element.value.trim()) return undefined;
    const typed = mend(element.value);
    try {
      return (JSON.parse(typed), typed);
    } catch (error) {
      const why = tag === "input" ? "a number, such as 12 or 0.5." : `JSON: ${error.message}`;
      throw Object.assign(new Error(`${name} is not ${why}`), { element });
    }
  };
  return { element, read };
}

/** People also write .5, 5., +5, 007 and full-width digits. */
export function asNumber(typed) {
  const plain = typed.trim().replace(/[！-～]/g, (wide) => wide.normalize("NFKC"));
  const [, sign, whole, fraction, power] = plain.match(/^([+-]?)(\d*)\.?(\d*)(e[+-]?\d+)?$/i) ?? [];
  if (!whole && !fraction) return plain;
  return `${sign === "-" ? "-" : ""}${BigInt(whole)}${fraction && `.${fraction}`}${power ?? ""}`;
}

/** Where text is one of several kinds, whatever does not look like JSON is text. */
const asTextOrJson = (typed) =>
  isJson(typed) || /^\s*[[{]/.test(typed) ? typed.trim() : JSON.stringify(typed);

function group(schema, value, required, place) {
  const given = value ?? {};
  const own = (name) => (Object.hasOwn(given, name) ? given[name] : undefined);
  const others = Object.keys(given).filter((name) => !Object.hasOwn(schema.properties, name));
  const stray = { description: "The schema does not name this key. Clear it to leave it out." };
  const fields = [...Object.entries(schema.properties), ...others.map((name) => [name, stray])].map(([name, each]) => {
    const inside = { ...place, path: `${place.path}${encodeURIComponent(name)}/` };
    const needed = required && schema.required?.includes(name);
    return [name, labelled(name, resolve(each, place.root), own(name), needed, inside)];
  });
  const read = () => {
    const members = fields
      .map(([name, field]) => [JSON.stringify(name), field.read()])
      .filter(([, source]) => source !== undefined)
      .map((pair) => pair.join(": "));
    const emptyOnPurpose = value && !Object.keys(value).length;
    return members.length || required || emptyOnPurpose ? `{${members.join(", ")}}` : undefined;
  };
  const elements = fields.map(([, field]) => field.element);
  return { element: h("div.fields", {}, elements), read };
}

/** `place` has the whole schema as `root`, the field's `path`, and all that the draft has as `typed`. */
function control(name, schema, value, required, place) {
  const values =
    schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" && [true, false]);
  // A value that its own control cannot hold is edited as JSON, so that it is not lost.
  const holds = (test) => value === undefined || test(value);
  const listed = (spelling) => !spelling || values.some((each) => spelled(each) === spelling);
  if (values && listed(place.typed[place.path] ?? spelled(value))) return choice(values, value);
  if (Object.keys(schema.properties ?? {}).length && holds(isObject) && !place.typed[place.path])
    return group(schema, value, required, place);
  if (schema.type === "string" && holds((given) => typeof given === "string" && !given.includes("\r")))
    return text(schema, value, place);
  const source = indent(value);
  if (["number", "integer"].includes(schema.type))
    return typedJson(source, name, { tag: "input", mend: asNumber });
  if (!(schema.types ?? [undefined]).some((type) => type === "string" || type === undefined))
    return { ...typedJson(source, name), kind: `${schema.types.join(" or ")}, as JSON` };
  return { ...typedJson(source, name, { mend: asTextOrJson }), kind: "text or JSON" };
}

function labelled(name, schema, value, required, place) {
  const { element, read, extra, kind = schema.type } = control(name, schema, value, required, place);
  const titled = schema.title?.toLowerCase() !== name.toLowerCase().replaceAll("_", " ") && schema.title;
  const about = (schema.description || titled) && h("p.quiet", {}, schema.description || titled);
  if (element.tagName === "DIV")
    return { element: h("fieldset", {}, h("legend.mono", {}, name), about, element), read };
  Object.assign(element, { id: `field-${++count}`, name: place.path });
  element.ariaRequired = Boolean(required);
  element.placeholder = "default" in schema ? `The default is ${JSON.stringify(schema.default)}` : "Not sent";
  const notes = h("span.quiet", {}, [kind, required && "required"].filter(Boolean).join(" · "));
  const heading = h("div", {}, h("label.mono", { htmlFor: element.id }, name), notes);
  return { element: h("div.field", {}, heading, about, element, extra), read };
}

function filled(form, typed) {
  form.element.name = "/";
  retype(form.element, typed);
  return form;
}

export const schemaForm = (schema, value, typed) =>
  filled(control("The input", resolve(schema, schema), value, true, { root: schema, path: "/", typed }), typed);

export const jsonForm = (value, typed) => filled(typedJson(indent(value), "The input"), typed);
