// Real Chromium, which can reach nothing but this machine.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { chromium, type Browser, type Locator } from "playwright-core";
import { ensureTools } from "../../lib/tools/tools.ts";
import { eventually } from "./poll.ts";

export async function startBrowser() {
  const { executables } = await ensureTools(["chromium"]);
  const args = ["--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath: executables.chromium, args });
}

/** The test fails if the page throws, breaks its security policy or asks an origin for anything that is not named. */
export async function openPage(
  test: Pick<TestContext, "after">,
  browser: Browser,
  url: string,
  ...otherOrigins: string[]
) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
  page.setDefaultTimeout(60_000);
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on(
    "console",
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  const origins = [new URL(url).origin, ...otherOrigins];
  page.on("request", (request) => origins.includes(new URL(request.url()).origin) || faults.push(request.url()));
  test.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

export function shows(part: Locator, text: RegExp) {
  return eventually(async () => assert.match(await part.innerText(), text));
}
