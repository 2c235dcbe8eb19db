/** Classifies images in a browser, prepared as `tfsparse run` prepares them. */
import { type Model, TfsparseError } from "./tfsparse.js";

export interface Prediction {
  index: number;
  label?: string;
  /** The model's own output: a probability if it ends in softmax, else a logit. */
  score: number;
}

/** Throws unless the model has one [N, H, W, 1 or 3] input, and one score per class. */
export function checkClassifier({ inputs, outputs, metadata: { labels } }: Model): void {
  const [from, to] = [inputs, outputs].map((ports) => (ports.length === 1 ? ports[0].shape : []));
  if (
    from.length !== 4 ||
    ![1, 3].includes(from[3]) ||
    to.length < 2 ||
    to.slice(1, -1).some((n) => n !== 1)
  ) {
    const [given, made] = [inputs, outputs].map((ports) => JSON.stringify(ports.map((port) => port.shape)));
    throw new TfsparseError(`not an image classifier: it takes ${given} and gives ${made}`);
  }
  if (labels && labels.length !== to.at(-1))
    throw new TfsparseError(`it has ${to.at(-1)} classes, but there are ${labels.length} labels`);
}

/** Draws the middle of the image on the canvas, over white and at the model's size. Returns that as its input. */
export function toInput(model: Model, image: ImageBitmap, canvas: HTMLCanvasElement): Float32Array {
  const [batch, height, width, channels] = model.inputs[0].shape;
  const context = Object.assign(canvas, { width, height }).getContext("2d", { willReadFrequently: true })!;
  const scale = Math.max(width / image.width, height / image.height);
  const [drawnWidth, drawnHeight] = [image.width * scale, image.height * scale];
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(image, (width - drawnWidth) / 2, (height - drawnHeight) / 2, drawnWidth, drawnHeight);

  const rgba = context.getImageData(0, 0, width, height).data;
  const grey = (at: number) => Math.round(0.299 * rgba[at] + 0.587 * rgba[at + 1] + 0.114 * rgba[at + 2]);
  const [black, white] = model.metadata.inputRange ?? [-1, 1];
  return new Float32Array(batch * height * width * channels).map((_, i) => {
    const at = 4 * (Math.floor(i / channels) % (height * width));
    return black + ((channels === 1 ? grey(at) : rgba[at + (i % 3)]) / 255) * (white - black);
  });
}

/** Every class of the first image in the model's output, best first. */
export function rank(model: Model, output: Float32Array): Prediction[] {
  return [...output.subarray(0, model.outputs[0].shape.at(-1))]
    .map((score, index) => ({ index, label: model.metadata.labels?.[index], score }))
    .sort((a, b) => b.score - a.score);
}
