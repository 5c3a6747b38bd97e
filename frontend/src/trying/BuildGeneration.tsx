import { useQuery } from "@tanstack/react-query";
import { MessageSquareText, Play } from "lucide-react";
import { useState } from "react";
import {
  createGeneration,
  createTranscription,
  type DecoderInfo,
  type GenerationDetail,
  type GenerationRequest,
  type Message,
} from "../api/generated";
import { generationQuery } from "../api/queries";
import { sending, SILENT, type Transfer } from "../api/upload";
import { useBuild } from "../builds/context";
import { ForEditors } from "../projects/current";
import { Action } from "../ui/Actions";
import { useParameter } from "../ui/address";
import { Card } from "../ui/Card";
import { DropZone } from "../ui/DropZone";
import { exact } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { Empty } from "../ui/Messages";
import { useStored } from "../ui/useStored";
import { Generated, turnsOf } from "./Generated";
import { Microphone } from "./Microphone";
import { hasTemplate, SamplingFields, toRequest, UNSET } from "./Sampling";

/** Try it, for a decoder. */
export function BuildGeneration({ decoder }: { decoder: DecoderInfo }) {
  const { build } = useBuild();
  const [id, setId] = useParameter("generation");
  const shown = useQuery({ ...generationQuery(id ?? ""), enabled: Boolean(id) });
  const [typed, setTyped] = useStored(`sampling.${build.model_id}`, UNSET);
  const path = { build_id: build.id };
  const options = toRequest(typed, decoder);

  const ask = async (prompt: GenerationRequest) =>
    setId((await createGeneration({ path, body: { ...options, ...prompt } })).data.id);
  const transcribe = async (transfer: Transfer) =>
    setId((await createTranscription({ path, ...sending(transfer, options) })).data.id);

  return (
    <div className="trial">
      <ForEditors>
        <div className="stack">
          {decoder.takes === "audio" ? (
            <>
              <Microphone send={(file) => transcribe({ file, ...SILENT })} />
              <DropZone
                single
                title="Or drop a recording"
                hint="WAV, FLAC, Ogg or MP3. It is resampled to the model's rate."
                upload={transcribe}
              />
            </>
          ) : (
            <Prompt
              decoder={decoder}
              earlier={hasTemplate(decoder) && !typed.raw ? conversationOf(shown.data) : undefined}
              ask={ask}
            />
          )}
          <Card title="How to generate">
            <SamplingFields decoder={decoder} typed={typed} onChange={setTyped} />
          </Card>
        </div>
      </ForEditors>
      <div className="stack">
        {id ? (
          <Loaded query={shown} what="generation">
            {(job) => <Generated job={job} />}
          </Loaded>
        ) : (
          <div className="card">
            <Empty icon={MessageSquareText} title="The text shows here">
              <p>The bundle&apos;s own C loop generates it, a token at a time.</p>
            </Empty>
          </div>
        )}
      </div>
    </div>
  );
}

function conversationOf(job?: GenerationDetail): Message[] | undefined {
  const content = job?.report?.text;
  return job && content ? [...turnsOf(job), { role: "assistant", content }] : undefined;
}

interface PromptProps {
  decoder: DecoderInfo;
  /** A conversation that the prompt may continue. */
  earlier?: Message[];
  ask: (prompt: GenerationRequest) => Promise<void>;
}

function Prompt({ decoder, earlier, ask }: PromptProps) {
  const [text, setText] = useState("");
  const isText = decoder.has_tokenizer;
  // The server reads each word as a number, and names one that is none.
  const tokens = text.match(/[^\s,[\]]+/g) as unknown as number[];
  const isEmpty = !text.trim();
  return (
    <Card title={isText ? "Type a prompt" : "Type tokens"}>
      <div className="stack">
        <textarea
          aria-label="Prompt"
          dir="auto"
          rows={4}
          placeholder={isText ? undefined : "such as 5, 77, 300"}
          value={text}
          onChange={({ target }) => setText(target.value)}
        />
        <p className="muted">
          A prompt may have {exact(decoder.source_capacity ?? decoder.capacity)} tokens.
          {!isText && " To type text, upload the model in a zip with its tokenizer.json."}
        </p>
        <div className="row ending">
          {earlier && (
            <Action
              disabled={isEmpty}
              action={() => ask({ messages: [...earlier, { role: "user", content: text }] })}
            >
              Send as a reply
            </Action>
          )}
          <Action
            className="primary"
            icon={<Play aria-hidden />}
            disabled={isEmpty}
            action={() => ask(isText ? { prompt: text } : { tokens })}
          >
            Generate
          </Action>
        </div>
      </div>
    </Card>
  );
}
