// What has been typed or attached and not yet sent. Every form keeps it here, in the same way.
//
// A draft holds each control that was edited, by its name and as it was typed. Nothing is parsed, so a mistake in
// one field costs no other, and a form that changes finds the fields that it still has. A draft's key is one of:
//
//   direct         the Direct form
//   task           the message that would start a task, and the Offer that is chosen
//   task:<Offer>   that Offer's form and options
//   task/<thread>  an answer, or a chat's next message
//
// A file goes to `dev` as soon as it is attached, since a page that is reloaded cannot read it again.

import { session, upload } from "./api.js";
import { forget, keep, keptNames, recall, typedIn } from "./kept.js";

const KEPT = "draft ";
const MESSAGE = ["text", "data"];
const stored = keptNames().filter((name) => name.startsWith(KEPT));
const drafts = new Map(stored.map((name) => [name.slice(KEPT.length), recall(name)]));
const contents = new WeakMap();
const uploads = new WeakMap();

export function draftOf(key) {
  if (!drafts.has(key)) drafts.set(key, { typed: {}, files: [] });
  return drafts.get(key);
}

export function keepDrafts() {
  for (const [key, draft] of drafts) keep(KEPT + key, draft);
}

export function note(draft, control) {
  Object.assign(draft.typed, typedIn(control));
  keepDrafts();
}

export const messageOf = ({ typed, files }) => ({ text: typed.text ?? "", data: typed.data ?? "", files });

export const isBlank = (draft) => !(draft.files.length || MESSAGE.some((name) => draft.typed[name]));

export function clearMessage(draft) {
  for (const name of MESSAGE) delete draft.typed[name];
  Object.assign(draft, { files: [], question: "" });
}

/** Adds one draft to another, and drops it. Two messages are joined, and in any other field the target's own stays. */
export function moveDraft(from, to) {
  const [source, target] = [draftOf(from), draftOf(to)];
  const joined = MESSAGE.map((name) => [name, [target.typed[name], source.typed[name]].filter(Boolean).join("\n\n")]);
  target.typed = { ...source.typed, ...target.typed, ...Object.fromEntries(joined) };
  target.files = [...target.files, ...source.files];
  drafts.delete(from);
  forget(KEPT + from);
  keepDrafts();
}

/** A chat or task ends with its `dev`. What was typed in it goes to the box that starts a new one. */
export function rescueDrafts(threads) {
  for (const key of [...drafts.keys()]) {
    const [, mode, thread] = key.match(/^(\w+)\/(.+)/) ?? [];
    if (thread && !threads.has(thread)) moveDraft(key, mode);
  }
}

export function addFile(draft, content) {
  const file = { name: content.name, size: content.size };
  contents.set(file, content);
  draft.files.push(file);
  uploaded(file).catch(() => {}); // Sending tries again, and says why.
}

/** The ID under which the running `dev` has this file. */
export async function uploaded(file) {
  if (file.session === session) return file.id;
  if (!contents.has(file)) throw new Error(`${file.name} was not kept. Remove it, and attach it again.`);
  if (!uploads.has(file)) uploads.set(file, upload(contents.get(file)).finally(() => uploads.delete(file)));
  Object.assign(file, { id: (await uploads.get(file)).id, session });
  keepDrafts();
  return file.id;
}

/** Takes what was sent out of a draft. What was added in the meantime goes to `next`, which may be the same. */
export function settle(draft, sent, next) {
  const { text, data, files } = messageOf(draft);
  clearMessage(draft);
  next.typed.text = text.startsWith(sent.text) ? text.slice(sent.text.length) : text;
  next.typed.data = data === sent.data ? "" : data;
  next.files = files.filter((file) => !sent.files.includes(file));
}
