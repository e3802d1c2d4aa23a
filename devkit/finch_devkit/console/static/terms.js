// The terms of a new order: its Offer from listing.toml, that Offer's form, and the options that override it.

import { $, h, replaceForm } from "./dom.js";
import { draftOf, keepDrafts, moveDraft } from "./drafts.js";
import { parse } from "./exact.js";
import { asNumber, schemaForm } from "./fields.js";
import { retype } from "./kept.js";
import { MODES } from "./modes.js";

let form;
let built;
let own; // the draft of the Offer that is chosen

const inputs = () => [...$("terms").elements];
const label = (input) => input.labels[0].textContent.trim();
const offersOf = (agent, mode) => (agent.offers ?? []).filter((each) => each.mode === mode);

export const hasForm = () => Boolean(form);

/** The Offer's draft, if the control is one of the Offer's. */
export const draftFor = (control) => control.closest("#terms, #form") && own;

/** A new name in the place of one that has gone is taken for the same Offer. A mode with no Offer counts as one. */
export function followRenames(agent) {
  for (const mode of Object.keys(MODES)) {
    const draft = draftOf(mode);
    const names = offersOf(agent, mode).map((each) => each.name);
    const [before, now] = [draft.offers ?? [""], names.length ? names : [""]];
    now.forEach((name, n) => {
      if (before.includes(name) || n >= before.length || now.includes(before[n])) return;
      moveDraft(`${mode}:${before[n]}`, `${mode}:${name}`);
      if (draft.typed.offer === before[n]) draft.typed.offer = name;
    });
    draft.offers = now;
  }
  keepDrafts();
}

function offerOptions(list, values) {
  if (String(values) !== String([...list.options].map((option) => option.value))) {
    list.replaceChildren(...values.map((value) => h("option", { value }, value)));
  }
}

/** An option is never in force unseen, even while the panel is shut. */
function showSet(draft, onChange) {
  const set = inputs().filter((input) => own.typed[input.name] && !$("terms").hidden);
  const chips = set.map((input) => [
    input.type === "checkbox" ? label(input) : `${label(input)}: ${own.typed[input.name]}`,
    () => delete own.typed[input.name],
  ]);
  if (draft.typed.data && !form) chips.push(["JSON part", () => delete draft.typed.data]);
  const shown = $("options").hidden ? chips : [];
  const key = JSON.stringify([built, shown]);
  if (key === $("set").dataset.key) return;
  $("set").dataset.key = key;
  $("set").replaceChildren(...shown.map(([text, clear]) => chip(text, "", () => onChange(clear()))));
}

export function chip(text, note, onclick) {
  const remove = h("button.plain", { type: "button", ariaLabel: `Remove ${text}`, onclick }, "×");
  return h("li", {}, h("span", {}, text), note && h("span.quiet", {}, note), remove);
}

function showForm(key, offer) {
  const wanted = JSON.stringify([key, offer?.name, offer?.form, offer?.test_input]);
  if (wanted === built) return;
  built = wanted;
  form = offer?.form && schemaForm(parse(offer.form), parse(offer.test_input), own.typed);
  replaceForm($("form"), ...(form ? [form.element] : []));
  for (const element of [$("text"), $("data").parentElement, $("attach"), $("attached")]) element.hidden = hasForm();
}

export function showTerms({ mode, thread, key }, agent, draft, onChange) {
  const offers = key === mode ? offersOf(agent, mode) : [];
  const offer = offers.find((each) => each.name === draft.typed.offer) ?? offers[0];
  own = draftOf(`${mode}:${offer?.name ?? ""}`);
  $("offer").hidden = !offer;
  offerOptions(
    $("offer"),
    offers.map((each) => each.name),
  );
  $("offer").value = offer?.name ?? "";
  showForm(key, offer);

  $("terms").hidden = Boolean(thread);
  retype($("terms"), own.typed, "");
  const { seconds, quantity, media_types: types, offer_id: id } = $("terms").elements;
  const handled = agent.modes?.[mode] ?? [null];
  id.placeholder = offer ? offer.id || "None yet" : handled.includes(null) ? "Any" : handled[0];
  seconds.placeholder = offer?.seconds ?? MODES[mode].seconds;
  quantity.placeholder = offer?.min_quantity ?? 1;
  types.placeholder = offer ? offer.files.allowed_media_types.join(", ") || "None" : "Any";
  offerOptions($("offers"), handled.filter(Boolean));
  showSet(draft, onChange);
}

function readOption(input) {
  if (input.type === "checkbox") return input.checked;
  const typed = input.value.trim();
  if (!typed || input.inputMode !== "numeric") return typed || undefined;
  const number = Number(asNumber(typed));
  if (!Number.isFinite(number)) throw Object.assign(new Error(`${label(input)} is not a number.`), { element: input });
  return number;
}

/** A form's values are sent as a JSON part. */
export function readTerms() {
  const options = Object.fromEntries(inputs().map((input) => [input.name, readOption(input)]));
  return { ...options, offer: $("offer").value, ...(form && { data: form.read() }) };
}
