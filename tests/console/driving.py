"""What an operator does with the pages."""

import aiohttp

SOURCE = "rtsp://127.0.0.1:9/none"


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def row(within, text):
    return within.get_by_role("row").filter(has_text=text)


async def press(within, name):
    await within.get_by_role("button", name=name, exact=True).click()


async def preview(page, label, text):
    await page.get_by_label(label, exact=True).fill(text)
    await press(page, "Preview")
    return page.get_by_role("dialog")


async def sign_in(page, token):
    await page.get_by_label("Token", exact=True).fill(token)
    await press(page, "Sign in")


async def ask(server, path, body=None, token="", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    url = f"http://{server.http}{path}"
    async with aiohttp.request("GET" if body is None else "POST", url, json=body, headers=headers) as response:
        return response.status, await response.text()
