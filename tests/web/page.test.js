import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { test } from "node:test";

import { chromium } from "playwright-core";

import { saved, serve } from "./support.js";

async function open(t, extra) {
  const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium", { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 840, height: 520 } });
  await page.goto(await serve(t, extra));
  return page;
}

async function drop(page, path, name = basename(path)) {
  const dataTransfer = await page.evaluateHandle(
    ([bytes, name]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(bytes)], name));
      return transfer;
    },
    [[...readFileSync(path)], name],
  );
  await page.dispatchEvent("label", "drop", { dataTransfer });
}

/** The page lists stock LiteRT's classes in order, with their names as text, and the time. */
async function assertShows(page, name) {
  const wanted = Object.entries(JSON.parse(readFileSync(saved(`page/${name}.json`)))).sort(
    (a, b) => b[1] - a[1],
  );
  await page.getByText(wanted[0][0], { exact: true }).waitFor();
  assert.deepEqual(
    await page.locator("li :first-child").allTextContents(),
    wanted.map(([label]) => label),
  );
  const percentages = await page.locator("li :last-child").allTextContents();
  wanted.forEach(([, score], i) =>
    assert.ok(Math.abs(parseFloat(percentages[i]) - 100 * score) < 0.1, percentages[i]),
  );
  assert.match(await page.textContent("#time"), /^[\d.]*[1-9][\d.]* ms per image$/);
  assert.equal(await page.textContent("#error"), "");
}

test("it classifies a dropped image with the model beside the page, and survives bad files", async (t) => {
  const page = await open(t, { "model.tflite": saved("page/colour.tflite") });
  await drop(page, saved("page/image.png"));
  await assertShows(page, "colour");
  assert.equal(await page.textContent("#model"), "model.tflite · 64×48 · WebAssembly with SIMD");
  await page.screenshot({ path: saved("page/screenshot.png") });

  for (const [file, name, message] of [
    ["page/grey.json", "<i>a</i>.png", /^<i>a<\/i>.png: .*decoded/],
    ["page/image.png", "b.tflite", /^b.tflite: .*tflite/i],
    ["corpus/between_regions.tflite", "c.tflite", /^c.tflite: .*TANH/],
    ["small.tflite", "d.tflite", /^d.tflite: not an image classifier/],
    ["page/few_labels.tflite", "e.tflite", /^e.tflite: it has 5 classes, but there are 2 labels/],
  ]) {
    await drop(page, saved(file), name);
    await page.getByRole("alert").getByText(message).waitFor();
  }
  await drop(page, saved("page/image.png"));
  await page.locator("#error:empty").waitFor({ state: "attached" });
  await assertShows(page, "colour");
});

test("it takes a chosen image and then a chosen model", async (t) => {
  const page = await open(t);
  await page.setInputFiles("input", saved("page/image.png"));
  await page.getByText("Now drop a .tflite classifier.").waitFor();
  await page.setInputFiles("input", saved("page/grey.tflite"));
  await assertShows(page, "grey");
});
