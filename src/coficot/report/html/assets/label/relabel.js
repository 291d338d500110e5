// The list of labels, and the dialog that adds or rewords one.

function labelList(type) {
  if (!type.labels.length || type.pair) return [];
  const item = (label) => h("li", {}, h("bdi", {}, readable(label)), h("button", { "aria-label": `Reword ${label}`, onclick: () => editLabel(type, label) }, "Reword"));
  return [
    folded("details", counted(type.labels.length, "label"), () => h("ul", {}, type.labels.map(item)), type.labels.length <= FEW_LABELS),
    h("button.add", { onclick: () => editLabel(type, null) }, "Add a label"),
  ];
}

function editLabel(type, was, typed = "") {
  const name = h("input", { type: "text", value: was ?? typed, required: true, dir: "auto", autocomplete: "off" });
  const meaning = h("input", { type: "text", value: new Map(type.meanings).get(was), dir: "auto", autocomplete: "off" });
  const problem = h("p.problem", { role: "alert", hidden: true });
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await relabel({ was, name: name.value, meaning: meaning.value.trim() });
    } catch (error) {
      Object.assign(problem, { textContent: error.message, hidden: false });
    }
  }
  const title = was == null ? "Add a label" : "Reword a label";
  const dialog = h("dialog.card", { "aria-label": title, onclose: () => dialog.remove() },
    h("form.editor", { onsubmit },
      h("h2", {}, title),
      h("label.field", {}, h("span.name", {}, "Name"), name),
      h("label.field", {}, h("span.name", {}, "Description"), meaning),
      h("p.note", {}, "The model and the learner read both. Rows that have this label keep it."),
      problem,
      h(".actions", {}, h("button.primary", {}, "Save"), h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"))));
  document.body.append(dialog);
  dialog.showModal();
}
