import { ArrowDown, ArrowUp, Plus, X } from "lucide-react";
import { SelectField, TextField } from "../ui/Fields";
import { label, most } from "../ui/format";
import { Menu } from "../ui/Menu";
import { Swatch } from "../ui/Swatch";
import { operatorHue } from "../ui/operators";
import { KINDS, type Layer, type LayerKind, type Network, newLayer } from "./layers";

interface LayerFormProps {
  network: Network;
  onChange: (network: Network) => void;
  /** The place of the layer that the compiler refuses. */
  faulty: number | undefined;
}

export function LayerForm({ network, onChange, faulty }: LayerFormProps) {
  const { input, layers } = network;
  const setLayers = (next: Layer[]) => onChange({ ...network, layers: next });
  const move = (from: number, to: number) =>
    setLayers(layers.with(from, layers[to]!).with(to, layers[from]!));
  const add = (kind: Layer["kind"]) =>
    setLayers([...layers, newLayer(most(layers.map(({ id }) => id)) + 1, kind)]);

  return (
    <div className="layer-form">
      <div className="layer" role="group" aria-label="Input">
        <strong>Input</strong>
        <div className="layer-fields">
          {(["height", "width", "channels"] as const).map((key) => (
            <TextField
              key={key}
              label={label(key)}
              type="number"
              min={1}
              value={input[key]}
              onChange={(value) => onChange({ ...network, input: { ...input, [key]: value } })}
            />
          ))}
        </div>
      </div>
      {layers.map((layer, place) => {
        const { title, parameters }: LayerKind = KINDS[layer.kind];
        const bind = (key: string) => ({
          value: layer.values[key] ?? "",
          onChange: (value: string) =>
            setLayers(layers.with(place, { ...layer, values: { ...layer.values, [key]: value } })),
        });
        return (
          <div
            key={layer.id}
            className="layer"
            role="group"
            aria-label={`${place + 1}. ${title}`}
            data-faulty={place === faulty}
          >
            <div className="row">
              <strong>
                <Swatch hue={operatorHue(layer.kind)}>{title}</Swatch>
              </strong>
              <button
                className="icon quiet push-right"
                aria-label="Move up"
                disabled={place === 0}
                onClick={() => move(place, place - 1)}
              >
                <ArrowUp aria-hidden />
              </button>
              <button
                className="icon quiet"
                aria-label="Move down"
                disabled={place === layers.length - 1}
                onClick={() => move(place, place + 1)}
              >
                <ArrowDown aria-hidden />
              </button>
              <button
                className="icon quiet"
                aria-label="Remove"
                onClick={() => setLayers(layers.toSpliced(place, 1))}
              >
                <X aria-hidden />
              </button>
            </div>
            {parameters.length > 0 && (
              <div className="layer-fields">
                {parameters.map(({ key, title, choices }) =>
                  choices ? (
                    <SelectField
                      key={key}
                      label={title}
                      choices={choices.map((choice) => [choice, choice])}
                      {...bind(key)}
                    />
                  ) : (
                    <TextField key={key} label={title} type="number" min={1} {...bind(key)} />
                  ),
                )}
              </div>
            )}
          </div>
        );
      })}
      <Menu
        align="left"
        face={
          <>
            <Plus aria-hidden /> Add a layer
          </>
        }
      >
        {Object.entries(KINDS).map(([kind, { title }]) => (
          <button key={kind} onClick={() => add(kind as Layer["kind"])}>
            <Swatch hue={operatorHue(kind)}>{title}</Swatch>
          </button>
        ))}
      </Menu>
    </div>
  );
}
