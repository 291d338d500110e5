// Giving an answer of any type. An editor is made from:
//
//   type        its kind, and its labels, scale or schema
//   answer      what to start from, if anything
//   candidates  likely answers, each with its `support`
//   onAnswer    gets a valid answer's text; what it throws is shown as the problem
//
// It has an `element`, `focus()`, `isTouched()`, and `press(event)`, which is true if it used the key.

function makeEditor({ onAnswer, ...given }) {
  const problem = h("p.problem", { role: "alert", hidden: true });
  const refuse = (message) => {
    Object.assign(problem, { textContent: message, hidden: !message });
    if (message) problem.scrollIntoView({ block: "nearest" });
  };
  const give = async (answer) => {
    try { await onAnswer(answer); } catch (error) { refuse(error.message); }
  };
  const make = { label: labelEditor, labels: labelEditor, rating: ratingEditor, object: objectEditor }[given.type.kind] ?? textEditor;
  const editor = make({ ...given, give, refuse });
  return { ...editor, element: h(".editor", { oninput: () => refuse("") }, editor.element, problem) };
}

/** A letter goes into the field from wherever the focus is. */
function typeInto(field, event, text = event.key) {
  if (event.target === field && event.isTrusted && text === event.key) return false;
  field.focus();
  field.setRangeText(text, field.selectionStart, field.selectionEnd, "end");
  field.dispatchEvent(new Event("input", { bubbles: true }));
  return true;
}

function textEditor({ answer, give, refuse }) {
  const field = h("textarea", { "aria-label": "The right answer", dir: "auto", rows: answer?.includes("\n") ? 6 : 2 }, answer);
  const isTouched = () => field.value !== field.defaultValue.replace(/\r\n?/g, "\n");
  const submit = () => (field.value.trim() ? give(isTouched() ? field.value.trim() : answer) : refuse("Type an answer."));
  function press(event) {
    if (event.key !== "Enter" || event.shiftKey) return isLetter(event) && typeInto(field, event);
    submit();
    return true;
  }
  const focus = () => (field.focus(), field.select());
  return { element: [field, confirmButton(submit)], focus, isTouched, press };
}

const confirmButton = (submit) => h("button.primary", { onclick: onSingleClick(submit) }, "Confirm", hint("Enter"));
