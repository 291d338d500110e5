// Estimated accuracy against the labels given.

function svg(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children.flat());
  return element;
}

function curvePlot(curve) {
  const [left, right, top, bottom] = [42, 272, 8, 112];
  const [labels, accuracy] = curve.at(-1);
  const [fewest, most] = [10 * Math.floor(curve[0][0] / 10), 25 * Math.ceil((labels + 1) / 25)];
  const least = Math.min(Math.floor(5 * Math.min(...curve.map(([, own]) => own))) / 5, 0.8);
  const x = (number) => left + (right - left) * (number - fewest) / (most - fewest);
  const y = (share) => bottom - (bottom - top) * (share - least) / (1 - least);
  const line = curve.map(([number, share]) => `${x(number)},${y(share)}`).join(" ");
  const grid = (share) => [
    svg("line", { x1: left, x2: right, y1: y(share), y2: y(share) }),
    svg("text", { x: left - 6, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
  ];
  return svg("svg", { class: "curve", viewBox: "0 0 280 132", role: "img", "aria-label": `Estimated accuracy against labels given: ${percent(accuracy)} at ${labels}` },
    [least, (1 + least) / 2, 1].flatMap(grid),
    svg("text", { x: left, y: 128 }, count(fewest)),
    svg("text", { x: right, y: 128, "text-anchor": "end" }, `${count(most)} labels`),
    svg("polygon", { points: `${x(curve[0][0])},${bottom} ${line} ${x(labels)},${bottom}` }),
    svg("polyline", { points: line }),
    svg("circle", { cx: x(labels), cy: y(accuracy), r: 3.5 }));
}
