// The layer form's network, and the NNL that it writes.

export interface Parameter {
  key: string;
  title: string;
  initial: string;
  /** Without them, it is a whole number from 1. */
  choices?: string[];
}

export interface LayerKind {
  title: string;
  parameters: Parameter[];
  /** The call in NNL, given the parameters' values. */
  write: (values: Record<string, string>) => string;
}

const channels = { key: "channels", title: "Channels", initial: "16" };
const size = { key: "size", title: "Size", initial: "3" };
const stride = { key: "stride", title: "Stride", initial: "1" };
const pad = { key: "pad", title: "Padding", initial: "same", choices: ["same", "valid"] };
const activation = {
  key: "activation",
  title: "Activation",
  initial: "relu",
  choices: ["none", "relu", "relu6", "sigmoid", "tanh", "silu", "hard_swish", "gelu"],
};

const pool = (title: string, name: string): LayerKind => ({
  title,
  parameters: [{ ...size, initial: "2" }],
  write: (values) => `${name}(${values.size})`,
});
const plain = (title: string, name: string): LayerKind => ({ title, parameters: [], write: () => name });

export const KINDS = {
  conv: {
    title: "Convolution",
    parameters: [channels, size, stride, pad, activation],
    write: (values) =>
      `conv(${values.channels}, ${values.size}, stride=${values.stride}, pad="${values.pad}")`,
  },
  depthwise: {
    title: "Depthwise",
    parameters: [size, stride, pad, activation],
    write: (values) => `depthwise(${values.size}, stride=${values.stride}, pad="${values.pad}")`,
  },
  residual: {
    title: "Residual block",
    parameters: [channels, stride],
    write: (values) => `residual(${values.channels}, stride=${values.stride})`,
  },
  dense: {
    title: "Dense",
    parameters: [
      { ...channels, title: "Units", initial: "10" },
      { ...activation, initial: "none" },
    ],
    write: (values) => `dense(${values.channels})`,
  },
  max_pool: pool("Max pool", "max_pool"),
  avg_pool: pool("Average pool", "avg_pool"),
  global_avg_pool: plain("Global average pool", "global_avg_pool"),
  batch_norm: plain("Batch norm", "batch_norm"),
  flatten: plain("Flatten", "flatten"),
  softmax: plain("Softmax", "softmax"),
} satisfies Record<string, LayerKind>;

export interface Layer {
  /** Tells rows apart while they are moved. */
  id: number;
  kind: keyof typeof KINDS;
  values: Record<string, string>;
}

export interface Network {
  input: Record<"height" | "width" | "channels", string>;
  layers: Layer[];
}

export function newLayer(id: number, kind: Layer["kind"], values: Layer["values"] = {}): Layer {
  const { parameters }: LayerKind = KINDS[kind];
  const initial = Object.fromEntries(parameters.map((parameter) => [parameter.key, parameter.initial]));
  return { id, kind, values: { ...initial, ...values } };
}

export const FIRST_NETWORK: Network = {
  input: { height: "32", width: "32", channels: "3" },
  layers: [
    newLayer(0, "conv"),
    newLayer(1, "residual", { channels: "32", stride: "2" }),
    newLayer(2, "global_avg_pool"),
    newLayer(3, "dense"),
    newLayer(4, "softmax"),
  ],
};

const RESIDUAL = `block residual(x, channels, stride=1) {
    y = x |> conv(channels, 3, stride, pad="same") |> relu
    y = y |> conv(channels, 3, pad="same")
    if y.shape != x.shape { x = x |> conv(channels, 1, stride) }
    return relu(x + y)
}`;

// An empty field is written as 0, so that the compiler's message names the layer.
const filled = (values: Record<string, string>) =>
  Object.fromEntries(Object.entries(values).map(([key, value]) => [key, value || "0"]));

/** The text, in which each layer has a line to itself, and the number of the first one's line. */
export function writeNnl({ input, layers }: Network): { source: string; firstLine: number } {
  const sizes = filled(input);
  const head = [
    "nnl 1\nweights seed 1",
    `input image: float32[batch, ${sizes.height}, ${sizes.width}, ${sizes.channels}]`,
    ...(layers.some((layer) => layer.kind === "residual") ? [RESIDUAL] : []),
    "output scores = image",
  ].join("\n\n");
  const calls = layers.map(({ kind, values }) => {
    const after = values.activation && values.activation !== "none" ? ` |> ${values.activation}` : "";
    return `    |> ${KINDS[kind].write(filled(values))}${after}`;
  });
  return { source: [head, ...calls, ""].join("\n"), firstLine: head.split("\n").length + 1 };
}

function readLayer(line: string, id: number): Layer | undefined {
  const [, call, activation = "none"] = line.split(" |> ");
  for (const [kind, { parameters, write }] of Object.entries<LayerKind>(KINDS)) {
    // The pattern is the call as the form writes it, with a named group for each value.
    const pattern = write(Object.fromEntries(parameters.map(({ key }) => [key, `<${key}>`])))
      .replace(/[()]/g, "\\$&")
      .replace(/<\w+>/g, "(?$&\\w+)");
    const found = call?.match(`^${pattern}$`);
    const values: Layer["values"] = { ...found?.groups, activation };
    const fits = ({ key, choices }: Parameter) =>
      choices?.includes(values[key]!) ?? /^\d+$/.test(values[key]!);
    if (found && parameters.every(fits))
      return newLayer(
        id,
        kind as Layer["kind"],
        Object.fromEntries(parameters.map(({ key }) => [key, values[key]!])),
      );
  }
}

/** The network for which the form writes exactly this text, if there is one. */
export function readNnl(source: string): Network | undefined {
  const [, height, width, channels] = /float32\[batch, (\d+), (\d+), (\d+)\]/.exec(source) ?? [];
  if (!height || !width || !channels) return;
  const calls = source.split("\n").filter((line) => line.startsWith("    |> "));
  const network = {
    input: { height, width, channels },
    layers: calls.flatMap((line, id) => readLayer(line, id) ?? []),
  };
  return writeNnl(network).source === source ? network : undefined;
}
