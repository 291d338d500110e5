// The page's `#theme` menu, if it has one. The browser keeps the choice, where it allows storage.

{
  const STORED_AS = "coficot-theme";
  const menu = document.getElementById("theme");
  const apply = (theme) => (document.documentElement.dataset.theme = menu.value = theme);
  if (menu) {
    try { apply(localStorage.getItem(STORED_AS) ?? ""); } catch {}
    menu.addEventListener("change", () => {
      apply(menu.value);
      try { localStorage.setItem(STORED_AS, menu.value); } catch {}
    });
  }
}
