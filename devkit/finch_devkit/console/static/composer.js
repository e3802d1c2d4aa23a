// The box that starts a chat or task, and answers a question. A draft is kept until it has been taken.

import { STOPPED, post, session } from "./api.js";
import { $ } from "./dom.js";
import { addFile, clearMessage, draftOf, isBlank, keepDrafts, messageOf, note, settle, uploaded } from "./drafts.js";
import { size } from "./format.js";
import { retype } from "./kept.js";
import { MODES, isLive } from "./modes.js";
import { chip, draftFor, hasForm, readTerms, showTerms } from "./terms.js";

const NO_FILES = "This Offer has a form, so a buyer cannot attach files to the order.";
const LARGEST_FILE = 100 * 2 ** 20;
let view = {};
let draft;
let refresh;
let listed = []; // the files that have a chip
let sending = false;

export const complain = (text) => ($("mistake").textContent = text);

/** The first thing to type in, or the messages where there is none. */
export function focusComposer() {
  const first = $("form").querySelector("input, select, textarea") ?? $("text");
  ($("composer").hidden ? $("stage") : first).focus();
}

/** A control that is hidden, disabled or removed would leave the focus nowhere. */
export function showComposer(next, agent) {
  const ours = $("composer").contains(document.activeElement);
  draw(next, agent);
  const focused = document.activeElement;
  if (ours && !($("composer").contains(focused) && focused.checkVisibility() && !focused.disabled)) focusComposer();
}

function draw(next, agent) {
  const { mode, thread, key } = next;
  if (key !== view.key) complain("");
  view = next;
  draft = draftOf(key);
  const asked = Boolean(thread?.question);
  const task = Boolean(thread) && mode !== "conversation";
  const over = task && !isLive(thread);
  // What was typed for a task stays in sight when the task ends.
  $("composer").hidden = mode === "direct" || (over && isBlank(draft));
  $("send").textContent = asked || task ? "Answer" : MODES[mode].action;
  $("send").disabled = !session || sending || over || Boolean(thread && isLive(thread) && !asked);
  const waiting = task && "If the agent asks a question, answer it here";
  $("text").placeholder = asked ? "Answer the question" : waiting || MODES[mode].prompt;
  if (mode === "direct") return;
  showTerms(view, agent, draft, changed);
  showMessage();
}

function showMessage() {
  for (const name of ["text", "data"]) retype($(name), draft.typed, "");
  const { text, data, files } = messageOf(draft);
  const unsent = hasForm() ? [text, data, ...files.map((file) => file.name)].filter(Boolean).join("\n") : "";
  $("unsent").hidden = !unsent;
  if ($("unsent-text").textContent !== unsent) $("unsent-text").textContent = unsent;
  if (files.length === listed.length && files.every((file, n) => file === listed[n])) return;
  listed = [...files];
  const remove = (file) => {
    draft.files = draft.files.filter((each) => each !== file);
    changed();
  };
  $("attached").replaceChildren(...files.map((file) => chip(file.name, size(file.size), () => remove(file))));
}

function showOptions(open) {
  $("options").hidden = !open;
  $("more").ariaExpanded = open;
  refresh();
}

function refuse(error) {
  complain(error.message);
  if ($("options").contains(error.element ?? null)) showOptions(true);
  error.element?.focus();
}

/** An answer is for the question that was open when it was begun, though another may be by the time it is sent. */
function changed() {
  draft.question = isBlank(draft) ? "" : draft.question || view.thread?.question;
  keepDrafts();
  refresh();
}

function attach(files) {
  if (!files.length || $("composer").hidden) return;
  if (hasForm()) return complain(NO_FILES);
  const large = [...files].find((file) => file.size > LARGEST_FILE);
  complain(large ? `${large.name} is larger than 100 MiB, which is the most that a buyer can send.` : "");
  for (const file of files) if (file.size <= LARGEST_FILE) addFile(draft, file);
  changed();
}

/** Returns the thread, if this began one. */
async function send({ mode, thread }, source) {
  const byForm = hasForm();
  const sent = byForm ? { files: [] } : { ...messageOf(source), files: [...source.files] };
  const rest = thread ? { question: source.question || thread.question } : { mode, ...readTerms() };
  const files = await Promise.all(sent.files.map(uploaded));
  const path = thread ? `threads/${thread.id}/messages` : "threads";
  const started = await post(path, { ...sent, files, ...rest }).catch((error) => {
    if (error.message !== STOPPED) source.question = ""; // Once told, the developer may send it anyway.
    throw error;
  });
  if (!byForm) settle(source, sent, thread ? source : draftOf(`${mode}/${started.id}`));
  return !thread && started;
}

export function startComposer(onRefresh, openThread) {
  refresh = onRefresh;
  $("composer").onsubmit = async (event) => {
    event.preventDefault();
    sending = true;
    complain("");
    refresh();
    const started = await send(view, draft).catch(refuse);
    sending = false;
    keepDrafts();
    if (started) openThread(started);
    refresh();
  };
  $("composer").oninput = ({ target }) => {
    note(draftFor(target) ?? draft, target);
    changed();
  };
  $("composer").onkeydown = (event) => {
    // Enter also picks a candidate in a Chinese input method, which Safari reports only as key 229.
    if (event.key !== "Enter" || event.isComposing || event.keyCode === 229) return;
    // A touch screen's keyboard has no Shift+Enter, so there only the button sends.
    const newLine = event.shiftKey || matchMedia("(pointer: coarse)").matches;
    if (!event.target.matches(newLine ? "input" : "input, textarea")) return;
    event.preventDefault();
    if (!newLine) $("send").click();
  };
  $("more").onclick = () => showOptions($("options").hidden);
  $("discard").onclick = () => changed(clearMessage(draft));
  $("attach").onclick = () => $("picker").click();
  $("picker").onchange = () => {
    attach($("picker").files);
    $("picker").value = "";
  };
  $("composer").addEventListener("paste", ({ clipboardData }) => {
    if (!clipboardData.types.includes("text/plain")) attach(clipboardData.files);
  });
  $("buyer").addEventListener("dragover", (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
  $("buyer").addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    attach(event.dataTransfer.files);
  });
}
