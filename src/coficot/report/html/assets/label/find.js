// Finding any row. The filters live in the address, so a confusion is just a link.

const STAGES = {
  doubtful: "to review", person: "decided by a person", teach: "taught", audit: "audited", review: "reviewed", gold: "gold", skipped: "skipped",
  waiting: "drawn for the audit", learned: "by the learner", answered: "by the model", escalated: "by the stronger model",
  unanswered: "with no valid answer", failed: "failed", not_tried: "not tried yet",
};

function finder(type, filters) {
  const results = h("div");
  let latest = 0;

  function change(changes) {
    filters = Object.fromEntries(Object.entries({ ...filters, start: "", ...changes }).filter(([, value]) => value));
    history.replaceState(null, "", `#find?${new URLSearchParams(filters)}`);
    const own = ++latest;
    setTimeout(() => own === latest && ask("find", filters).then(({ found }) => own === latest && show(found), complain), 120);
  }

  function show({ rows, total }) {
    const start = Number(filters.start ?? 0);
    const item = (own) => h("a", { href: `#row-${own.row}` },
      h("span.quiet", {}, `Row ${count(own.row)}`, own.name && [h("br"), h("bdi", {}, readable(own.name))]),
      h("span", { dir: "auto" }, readable(own.text)),
      h("span", {}, own.answer != null && h("strong", { dir: "auto" }, answerText(type, own.answer)),
        h("span.meaning", {}, [own.confidence != null && confidence(own.confidence), STAGES[own.stage]].filter(Boolean).join(" · "))));
    results.replaceChildren(
      h("p.quiet", { role: "status" }, counted(total, "row"), filters.gold && [" that the audit gave ", h("bdi", {}, answerText(type, filters.gold)), " and the job ", h("bdi", {}, answerText(type, filters.said)), ". ", h("a", { href: "#find" }, "Show all")]),
      h(".found", {}, rows.map(item)),
      h(".actions", {},
        start > 0 && button("Previous", () => change({ start: Math.max(start - 50, 0) })),
        start + rows.length < total && button("Next", () => change({ start: start + rows.length }))));
  }

  const control = (tag, name, attributes, ...children) =>
    h(tag, { ...attributes, oninput: ({ target }) => target.checkValidity() && change({ [name]: target.value }) }, children);
  const menu = (name, title, entries) => control("select", name, { "aria-label": title }, h("option", { value: "" }, `Any ${title.toLowerCase()}`),
    entries.map(([value, words]) => h("option", { value, selected: value === filters[name] }, words)));
  const bound = (name, title, placeholder) => control("input", name, { type: "number", min: 0, max: 100, step: "any", placeholder, value: filters[name], "aria-label": title });
  const text = control("input", "text", { type: "search", value: filters.text, "aria-label": "Find a row", placeholder: "Words, an id or a row's number", maxlength: 1000, dir: "auto", autocomplete: "off" });
  const choices = type.labels.length ? type.labels : type.points ?? [];
  const element = h("section.card", {},
    h(".filters", {}, text,
      choices.length > 0 && menu("label", "Label", choices.map((own) => [own, readable(own)])),
      menu("stage", "Stage", Object.entries(STAGES)),
      h("span.quiet", {}, "Confidence ", bound("least", "Least confidence", 0), " to ", bound("most", "Most confidence", 100), " %")),
    results);
  return { element, show, focus: () => text.focus() };
}

function confusionList(confusions, type) {
  const item = ([gold, said, rows]) => h("li", {}, h("a", { href: `#find?${new URLSearchParams({ gold, said })}` },
    h("bdi", {}, answerText(type, gold)), " taken for ", h("bdi", {}, answerText(type, said))), h("span.quiet", {}, count(rows)));
  if (["object", "text"].includes(type.kind)) return [];
  return [h("h2", {}, "Confusions"), confusions.length ? h("ul", {}, confusions.map(item)) : h("p.quiet", {}, "The mistakes that an audit finds will be listed here.")];
}
