"""Parts of the report's page."""


def listed(page):
    return page.locator("#list strong")


def cells(page, section, strategy):
    link = page.get_by_role("link", name=strategy, exact=True)
    return page.locator(f"#{section} tr:visible", has=link).locator("td")


def cell(page, section, strategy, column):
    columns = page.locator(f"#{section} thead:visible th").all_inner_texts()
    return cells(page, section, strategy).nth(columns.index(column) - 1)
