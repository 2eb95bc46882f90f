import assert from "node:assert/strict";

/** In the page: its background's luminance, and the texts whose contrast is below WCAG's 4.5. */
function measure() {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  function luminance(layers) {
    for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
    const linear = (value) => (value <= 10 ? value / 3294.6 : ((value / 255 + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  }
  const behind = (node) => (node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : []);
  const hasText = (node) => node instanceof HTMLElement && [...node.childNodes].some((child) => child.data?.trim());
  const faint = [...document.querySelectorAll("#app *")].filter(hasText).filter((node) => {
    const pair = [luminance(behind(node)), luminance([getComputedStyle(node).color])];
    return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05) < 4.5;
  });
  return { background: luminance(behind(document.body)), faint: faint.map((node) => node.textContent) };
}

export default async function ({ url, task, tokens, visit, sees }) {
  const page = await visit(`${url}/ui/`, { viewport: { width: 340, height: 700 }, hasTouch: true });
  const { keyboard } = page;

  async function looksRight() {
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      const { background, faint } = await page.evaluate(measure);
      assert.deepEqual([background < 0.5 ? "dark" : "light", faint], [colorScheme, []]);
    }
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340);
  }

  const hasFocus = (target) => target.evaluate((node) => node.matches(":focus-visible"));
  async function tabTo(target, key = "Tab") {
    for (let presses = 0; !(await hasFocus(target)); presses++) {
      assert.ok(presses < 40, `Tab never reaches ${target}`);
      await keyboard.press(key);
    }
  }

  await page.field("Token").waitFor();
  await keyboard.type(`${tokens.admin}\n`);
  await page.part("Spend").waitFor();
  await tabTo(page.button("Approve"));
  await looksRight();
  await page.waitForResponse(/overview/);
  await page.waitForResponse(/overview/);
  assert.ok(await hasFocus(page.button("Approve")), "a refresh keeps the focus");
  await keyboard.press("Enter");
  await sees(page.part("Recent"), "a risky request");

  await tabTo(page.button("Pause…"), "Shift+Tab");
  await keyboard.press("Enter");
  await sees(page, "Pause all agents?");
  await keyboard.press("Escape");

  await keyboard.type("ntyped with no mouse");
  await keyboard.press("Control+Enter");
  await sees(page.locator(".answer"), /^typed with no mouse$/);

  await keyboard.type(`/${task}\n`);
  await sees(page.locator(".answer pre"), "wide code");
  await looksRight();
}
