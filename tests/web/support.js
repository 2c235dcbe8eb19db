// WEB names the folder that `make web` fills, and CASES the one that cases.py fills.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { extname, resolve } from "node:path";
import { pathToFileURL } from "node:url";

const TOLERANCE = 1e-4;
const TYPES = { ".html": "text/html", ".js": "text/javascript" };

export const built = (name) => resolve(process.env.WEB, name);
export const saved = (name) => resolve(process.env.CASES, name);
export const { Model, TfsparseError } = await import(pathToFileURL(built("tfsparse.js")));

export function readCase(name) {
  const { inputs, expected, lacking } = JSON.parse(readFileSync(saved(`${name}.json`)));
  for (const tensor of [...inputs, ...expected])
    tensor.values = new Float32Array(new Uint8Array(Buffer.from(tensor.base64, "base64")).buffer);
  const path = saved(`${name}.tflite`);
  return { path, bytes: readFileSync(path), inputs, expected, lacking };
}

/** The model gives stock LiteRT's outputs, even after a run on NaN, which makes stale memory show. */
export function assertRuns(model, { inputs, expected }) {
  const shapes = (tensors) => tensors.map((tensor) => tensor.shape);
  assert.deepEqual([shapes(model.inputs), shapes(model.outputs)], [shapes(inputs), shapes(expected)]);
  model.run(...inputs.map(({ values }) => values.map(() => NaN)));
  const outputs = model.run(...inputs.map(({ values }) => values));
  expected.forEach(({ values }, index) => {
    const limit = TOLERANCE * values.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);
    const at = values.findIndex((value, i) => !(Math.abs(outputs[index][i] - value) <= limit));
    assert.equal(at, -1, `output ${index} is ${outputs[index][at]} at ${at}, not ${values[at]}`);
  });
}

/** Serves the build, and `extra` files by name, on a free local port for the length of a test. */
export async function serve(test, extra = {}) {
  const server = createServer((request, response) => {
    const name = request.url.slice(1) || "index.html";
    try {
      const content = readFileSync(extra[name] ?? built(name));
      response
        .writeHead(200, { "content-type": TYPES[extname(name)] ?? "application/octet-stream" })
        .end(content);
    } catch {
      response.writeHead(404).end();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/`;
}
