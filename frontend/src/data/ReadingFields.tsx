import { ChooseFile } from "../ui/Actions";
import { SelectField, TextField } from "../ui/Fields";
import { plural } from "../ui/format";
import type { Reading } from "./reading";

/** How a file's values become the model's. */
export function ReadingFields({
  reading,
  onChange,
}: {
  reading: Reading;
  onChange: (reading: Reading) => void;
}) {
  const bind = (key: Exclude<keyof Reading, "classes">) => ({
    value: reading[key],
    onChange: (value: string) => onChange({ ...reading, [key]: value }),
  });

  async function loadClasses(file: File) {
    const lines = (await file.text()).split(/[\r\n]+/).map((line) => line.trim());
    onChange({ ...reading, classes: lines.filter(Boolean) });
  }

  return (
    <div className="fields">
      <TextField label="Mean" placeholder="such as 127.5" {...bind("mean")} />
      <TextField label="Scale" placeholder="such as 1/255" {...bind("scale")} />
      <SelectField
        label="Layout"
        choices={[
          ["", "The model's"],
          ["nhwc", "NHWC"],
          ["nchw", "NCHW"],
        ]}
        {...bind("layout")}
      />
      <SelectField
        label="Resize images"
        choices={[
          ["", "No"],
          ["stretch", "Stretch"],
          ["crop", "Crop"],
        ]}
        {...bind("resize")}
      />
      <div className="field">
        Class names
        <ChooseFile
          title="A text file with one name a line, in the order of the model's scores"
          onFile={(file) => void loadClasses(file)}
        >
          {reading.classes.length > 0 ? plural(reading.classes.length, "name") : "From a file…"}
        </ChooseFile>
      </div>
    </div>
  );
}
