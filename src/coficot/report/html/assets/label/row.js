// The row on the desk: its text, its editor, the rows that are like it, and its history.

const STATUSES = JSON.parse($("statuses").textContent);
const DONE_IN = { teach: "taught", audit: "audited", review: "reviewed", skip: "skipped" };

/** It has an `element`, an `editor`, and a function for each thing that a key can do. */
function rowCard(row, type) {
  const isAudit = row.step === "audit";
  const ticked = new Set(row.alike.map((own) => own.row));
  const onAnswer = (answer, step = row.step, others = []) => decide({ rows: [row.row, ...others], answer, step });
  const editor = makeEditor({
    type, onAnswer,
    answer: row.decided ?? row.answer,
    candidates: row.candidates.map((own) => ({ ...own, support: own.support.replace(/^the result/, "suggested") || (own.answer === row.answer ? "suggested" : "") })),
    onNewLabel: !type.pair && ((typed) => editLabel(type, null, typed)),
  });
  const skip = () => onAnswer(null, row.step === "review" ? "skip" : row.step).catch(complain);
  const clear = () => onAnswer(null, "review").catch(complain);
  const acceptGroup = () => onAnswer(row.answer, row.step, ticked).catch(complain);

  function group() {
    const words = h("span");
    const recount = () => (words.textContent = `Accept for all ${ticked.size + 1}`);
    const tick = (number) => h("input", { type: "checkbox", checked: true, onchange: () => (ticked.delete(number) || ticked.add(number), recount()) });
    recount();
    return h("section.card.alike", { "aria-label": "Alike rows" },
      h("header", {}, h("p", {}, "Alike rows, also taken for ", h("strong", { dir: "auto" }, answerText(type, row.answer))),
        h("button", { onclick: onSingleClick(acceptGroup) }, words, hint("Shift+Enter"))),
      row.alike.map((own) => h("label", {}, tick(own.row), h("bdi", {}, readable(own.text)))));
  }

  const explained = row.candidates.filter((own) => own.reason || (row.candidates.length > 1 && ["object", "text"].includes(type.kind)));
  const element = h("div", {},
    h("article.card.row", { "aria-label": `Row ${row.row}` },
      h("header.facts", {},
        h("span", {}, `Row ${count(row.row)}`), row.name && h("bdi", {}, `id ${readable(row.name)}`), facts(row, STATUSES),
        isAudit && h("span", {}, "drawn at random; the job's answer is hidden"),
        row.decided != null && h("span.verdict", {}, "Decided")),
      texts(row, type),
      editor.element,
      h(".actions", {},
        h("button", { onclick: onSingleClick(skip), title: isAudit && "The row then counts as wrong, since hard rows must not drop out." }, isAudit ? "Skip: I cannot tell" : "Skip", hint("→")),
        h("button", { onclick: onSingleClick(undo) }, "Undo", hint("Ctrl+Z")),
        row.decided != null && h("button", { onclick: onSingleClick(clear) }, "Clear the answer"),
        isAudit && h("span.note", {}, "A skipped row counts as wrong.")),
      rowNotes(row)),
    row.alike.length > 0 && group(),
    (explained.length > 0 || row.fields.length > 0) && h("section.card.row", {}, h("h3", {}, "What the model said"),
      doubtedFields(row), candidateList(explained, { type, chosen: row.decided, numbered: 0, onAnswer: (answer) => onAnswer(answer).catch(complain) })),
    row.history.length > 0 && h("section.card", {}, h("h3", {}, "History"), historyList(row.history, type)));
  return { row, element, editor, skip, acceptGroup: row.alike.length > 0 && acceptGroup };
}

function historyList(history, type) {
  const what = ({ answer, step }) => (answer != null ? [`${DONE_IN[step]} as `, h("bdi", {}, answerText(type, answer))] : step === "review" ? "cleared" : "skipped");
  const item = (own) => h("li", {}, h("span.quiet", {}, new Date(1000 * own.at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })), " ", what(own));
  const wasAudited = history.some(({ step }) => step === "audit");
  return [h("ul.history", {}, history.toReversed().map(item)), wasAudited && h("p.note", {}, "A change here goes into the table. The audit keeps what it was told.")];
}
