import { Square } from "lucide-react";
import { cancelJob, type GenerationDetail, type GenerationReport, type Message } from "../api/generated";
import { isActive } from "../api/queries";
import { ForEditors } from "../projects/current";
import { Action } from "../ui/Actions";
import { Card } from "../ui/Card";
import { Figure, Figures } from "../ui/Figures";
import { digits, duration, exact, plural } from "../ui/format";
import { JobStatus, Unfinished } from "../ui/Jobs";
import { Notes } from "../ui/Messages";
import { languageName } from "./Sampling";

const SPEAKERS = { system: "System", user: "Prompt", assistant: "Model" };
const ENDINGS = {
  stop_token: "The model stopped",
  max_tokens: "The most tokens came",
  cache_full: "The cache is full",
};

/** What was said before the answer. */
export function turnsOf({ request, audio_name }: GenerationDetail): Message[] {
  const content = audio_name ?? request.prompt ?? request.tokens?.join(", ") ?? "";
  return request.messages ?? [{ role: "user", content }];
}

/** A generation's text as it grows, and then its speeds. */
export function Generated({ job }: { job: GenerationDetail }) {
  const { output, report } = job;
  if (!output) return <Unfinished job={job} noun="generation" />;
  const ending = report ? ENDINGS[report.stop_reason] : job.status === "cancelled" ? "Stopped" : undefined;
  const progress = (
    <>
      <JobStatus job={job} text={`${ending ?? "Generating"} · ${plural(output.tokens.length, "token")}`} />
      {isActive(job) && (
        <ForEditors>
          <Action
            className="small"
            icon={<Square aria-hidden />}
            disabled={job.cancel_requested}
            action={() => cancelJob({ path: { job_id: job.id } })}
          >
            Stop
          </Action>
        </ForEditors>
      )}
    </>
  );
  return (
    <>
      <Card title={job.audio_name ? "Transcript" : "Answer"} aside={progress}>
        <dl className="turns">
          {turnsOf(job).map(({ role, content }, at) => (
            <div key={at} data-role={role}>
              <dt>{job.audio_name ? "Recording" : SPEAKERS[role]}</dt>
              <dd dir="auto">{content}</dd>
            </div>
          ))}
          <div data-role="assistant">
            <dt>{SPEAKERS.assistant}</dt>
            <dd dir="auto" aria-busy={isActive(job)}>
              {output.text ?? output.tokens.join(", ")}
            </dd>
          </div>
        </dl>
      </Card>
      {report && <Speeds report={report} />}
    </>
  );
}

function Speeds({ report }: { report: GenerationReport }) {
  const { audio_seconds, seconds, language } = report;
  const speed = (label: string, rate: number | null, tokens: number[]) =>
    rate !== null && (
      <Figure
        label={label}
        basis={report.basis}
        value={exact(Number(digits(rate)))}
        detail={`tokens a second, over ${exact(tokens.length)}`}
      />
    );
  return (
    <>
      <Figures>
        {audio_seconds && seconds ? (
          <Figure
            label="Time"
            basis={report.basis}
            value={duration(1000 * seconds)}
            detail={`for ${digits(audio_seconds)} s of ${language ? languageName(language) : "sound"}`}
          />
        ) : (
          speed("Reading", report.prefill_tokens_per_second, report.prompt_tokens)
        )}
        {speed("Generating", report.decode_tokens_per_second, report.tokens)}
      </Figures>
      <Notes notes={[...report.notes, `On ${report.device}. ${report.method}`]} />
    </>
  );
}
