/** The script of index.html. */
import { checkClassifier, type Prediction, rank, toInput } from "./classify.js";
import { Model } from "./tfsparse.js";

const DEFAULT_MODEL = "model.tflite";
const TOP = 5;
const TIMING_MS = 300;

const canvas = document.querySelector("canvas")!;
const chooser = document.querySelector("input")!;
let model: Model | undefined;
let image: ImageBitmap | undefined;

function say(id: string, text: string): void {
  document.getElementById(id)!.textContent = text;
}

async function useModel(file: File): Promise<void> {
  const loaded = await Model.load(await file.arrayBuffer());
  checkClassifier(loaded);
  model = loaded;
  const [, height, width] = model.inputs[0].shape;
  say("model", `${file.name} · ${width}×${height} · WebAssembly ${model.simd ? "with" : "without"} SIMD`);
}

function classify(model: Model, image: ImageBitmap): void {
  const input = toInput(model, image, canvas);
  canvas.hidden = false;
  show(rank(model, model.run(input)[0]));
  // The browser optimises the code during the first runs, and rounds its clock: so take a mean over later ones.
  const [, ms] = [meanMs(() => model.run(input)), meanMs(() => model.run(input))];
  say("time", `${ms.toFixed(ms < 1 ? 3 : 1)} ms per image`);
}

function meanMs(run: () => void): number {
  const start = performance.now();
  for (let runs = 1; ; ++runs) {
    run();
    const elapsed = performance.now() - start;
    if (elapsed >= TIMING_MS / 2) return elapsed / runs;
  }
}

function show(predictions: Prediction[]): void {
  const probable = predictions.every(({ score }) => score >= 0 && score <= 1);
  const span = (textContent: string) => Object.assign(document.createElement("span"), { textContent });
  const items = predictions.slice(0, TOP).map(({ index, label, score }) => {
    const item = document.createElement("li");
    item.append(
      span(label ?? `class ${index}`),
      span(probable ? `${(100 * score).toFixed(1)}%` : score.toFixed(3)),
    );
    item.style.setProperty("--bar", `${probable ? 100 * score : 0}%`);
    return item;
  });
  document.querySelector("ol")!.replaceChildren(...items);
}

async function take(files: File[]): Promise<void> {
  say("error", "");
  for (const file of files) {
    try {
      if (/\.tflite$/i.test(file.name)) await useModel(file);
      else image = await createImageBitmap(file);
      if (image && model) classify(model, image);
      else if (image) say("time", "Now drop a .tflite classifier.");
    } catch (error) {
      say("error", `${file.name}: ${(error as Error).message}`);
    }
  }
}

// Files are taken in the order in which they come, after the model beside the page, if there is one.
let queue = fetch(DEFAULT_MODEL)
  .then(async (response) => take(response.ok ? [new File([await response.blob()], DEFAULT_MODEL)] : []))
  .catch((error) => say("error", `${DEFAULT_MODEL}: ${error.message}`));

function enqueue([...files]: FileList): void {
  queue = queue.then(() => take(files));
}

chooser.addEventListener("change", () => {
  enqueue(chooser.files!);
  chooser.value = ""; // The same file may be chosen again.
});
for (const type of ["dragover", "dragleave", "drop"] as const) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") enqueue(event.dataTransfer!.files);
  });
}
