// The page of one trace. Its address names the open chain.

const payload = JSON.parse(document.getElementById("payload").textContent);
const main = document.querySelector("main");

function follow() {
  const { chain, round } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const onChain = (id, number) => history.replaceState(null, "", `#chain=${id}${number && `&round=${number}`}`);
  draw(main, payload, { chain, round, onChain });
  if (chain) main.querySelector(".chain")?.scrollIntoView({ block: "nearest" });
}

document.querySelector(".tex-switch").addEventListener("change", () => main.classList.toggle("show-tex"));
addEventListener("hashchange", follow);
follow();
