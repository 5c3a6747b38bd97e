import type { ReactNode } from "react";
import { ChooseFile } from "../ui/Actions";
import { Check, type Choices, SelectField, TextField } from "../ui/Fields";
import { label, plural } from "../ui/format";
import { joinNames, splitNames } from "../ui/names";
import type { Reading } from "./reading";

const detectOr = (...values: string[]): Choices => [
  ["", "Detect"],
  ...values.map((value): Choices[number] => [value, label(value)]),
];

/** How a file's values become the model's. */
export function ReadingFields({
  reading,
  onChange,
  children,
}: {
  reading: Reading;
  onChange: (reading: Reading) => void;
  /** More fields for recordings and text. */
  children?: ReactNode;
}) {
  const bind = (key: Exclude<keyof Reading, "pad" | "bgr">) => ({
    value: reading[key],
    onChange: (value: string) => onChange({ ...reading, [key]: value }),
  });

  async function loadClasses(file: File) {
    const lines = (await file.text()).split(/[\r\n]+/).map((line) => line.trim());
    onChange({ ...reading, classes: joinNames(lines.filter(Boolean)) });
  }

  return (
    <div className="stack">
      <div className="fields">
        <TextField label="Mean" placeholder="such as 127.5" {...bind("mean")} />
        <TextField label="Scale" placeholder="such as 1/255" {...bind("scale")} />
        <SelectField
          label="Layout"
          choices={[
            ["", "The model's"],
            ["nhwc", "NHWC, channels last"],
            ["nchw", "NCHW, channels first"],
          ]}
          {...bind("layout")}
        />
        <SelectField
          label="Resize images"
          choices={[
            ["", "No"],
            ["stretch", "Stretch"],
            ["crop", "Crop"],
            ["letterbox", "Letterbox"],
          ]}
          {...bind("resize")}
        />
        <TextField label="Split" placeholder="such as test" {...bind("split")} />
        <TextField
          label="Class names"
          placeholder="in the model's order"
          title={'Put a name that holds a comma in double quotes: "tench, Tinca", goldfish'}
          {...bind("classes")}
        />
        <div className="field">
          Or a list of names
          <ChooseFile
            title="A text file with one name a line, in the order of the model's scores"
            onFile={(file) => void loadClasses(file)}
          >
            {reading.classes ? plural(splitNames(reading.classes).length, "name") : "From a file…"}
          </ChooseFile>
        </div>
        <Check checked={reading.bgr} onChange={(bgr) => onChange({ ...reading, bgr })}>
          Blue, green, red
        </Check>
      </div>
      <details className="more-fields">
        <summary>Sensor logs, audio and text</summary>
        <div className="fields">
          <TextField label="Columns" placeholder="such as ax, ay, az" {...bind("columns")} />
          <TextField label="Hop" placeholder="a whole window" inputMode="numeric" {...bind("hop")} />
          <TextField
            label="Sample rate, Hz"
            placeholder="the model's"
            inputMode="numeric"
            {...bind("sample_rate")}
          />
          {children}
          <Check checked={reading.pad} onChange={(pad) => onChange({ ...reading, pad })}>
            Pad short recordings
          </Check>
        </div>
      </details>
      <details className="more-fields">
        <summary>CSV files and labels</summary>
        <div className="fields">
          <SelectField
            label="Header row"
            choices={[
              ["", "Detect"],
              ["yes", "Yes"],
              ["no", "No"],
              ["ignore", "Yes, but read by place"],
            ]}
            {...bind("header")}
          />
          <SelectField
            label="Separator"
            choices={detectOr("comma", "semicolon", "tab", "bar", "space")}
            {...bind("separator")}
          />
          <SelectField label="Decimal mark" choices={detectOr("point", "comma")} {...bind("decimal")} />
          <TextField label="Label column" placeholder="name or number" {...bind("label_column")} />
          <SelectField
            label="Class order"
            choices={[
              ["", "Ask if unclear"],
              ["number", "By number: 1, 2, 10"],
              ["text", "By text: 1, 10, 2"],
            ]}
            {...bind("class_order")}
          />
          <TextField label="Threshold" placeholder="the model's" {...bind("threshold")} />
        </div>
      </details>
    </div>
  );
}
