import { useQuery } from "@tanstack/react-query";
import { Ban, CircleAlert, CircleCheck, Clock, RotateCw } from "lucide-react";
import { type ReactNode, useEffect, useRef } from "react";
import { cancelJob, type JobItem, retryJob } from "../api/generated";
import { isActive, type Job, logQuery } from "../api/queries";
import { ForEditors } from "../projects/current";
import { Action } from "./Actions";
import { Card } from "./Card";
import { Dialog } from "./Dialog";
import { Empty, Failure, Spinner } from "./Messages";
import { Opener } from "./Opener";

const LOG_POLL_MS = 1000;
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hour12: false });

const ICONS = {
  queued: <Clock aria-hidden />,
  running: <Spinner />,
  succeeded: <CircleCheck aria-hidden />,
  failed: <CircleAlert aria-hidden />,
  cancelled: <Ban aria-hidden />,
};

const ENDINGS: Partial<Record<Job["status"], string>> = {
  succeeded: "Done",
  failed: "Failed",
  cancelled: "Cancelled",
};

function progress(job: Job): string {
  return ENDINGS[job.status] ?? (job.cancel_requested ? "Cancelling" : job.stage);
}

/** A job's stage while it is under way, and then how it ended. */
export function JobStatus({ job, text = progress(job) }: { job: Job; text?: string }) {
  return (
    <span className={`status ${job.status}`}>
      {ICONS[job.status]} {text}
    </span>
  );
}

/** Cancels a job that is under way, or tries again one that did not succeed. */
export function JobControl({ id, job }: { id: string; job: Job }) {
  const path = { job_id: id };
  if (job.status === "succeeded") return null;
  if (job.current === false && !isActive(job)) {
    return (
      <RetryChoice id={id} withNew={() => retryJob({ path, query: { model_options: true } })}>
        <p>It was made with other shapes or outputs than the model has now.</p>
      </RetryChoice>
    );
  }
  return (
    <ForEditors>
      {isActive(job) ? (
        <Action className="small" action={() => cancelJob({ path })} disabled={job.cancel_requested}>
          Cancel
        </Action>
      ) : (
        <Action className="small" icon={<RotateCw aria-hidden />} action={() => retryJob({ path })}>
          Retry
        </Action>
      )}
    </ForEditors>
  );
}

interface RetryChoiceProps {
  id: string;
  withNew: () => Promise<unknown>;
  /** Says what differs. */
  children: ReactNode;
}

/** A retry repeats a job as it was, so where the page shows newer options, it asks which to take. */
export function RetryChoice({ id, withNew, children }: RetryChoiceProps) {
  const dialog = (close: () => void) => (
    <Dialog title="Retry with the new options?" onClose={close}>
      {children}
      <footer>
        <button onClick={close}>Cancel</button>
        <Action action={() => retryJob({ path: { job_id: id } }).then(close)}>As it was</Action>
        <Action className="primary" action={() => withNew().then(close)}>
          With the new options
        </Action>
      </footer>
    </Dialog>
  );
  return (
    <ForEditors>
      <Opener className="small" dialog={dialog}>
        <RotateCw aria-hidden /> Retry
      </Opener>
    </ForEditors>
  );
}

/** What a job has said so far. It follows the end while the job runs. */
export function Log({ job, title = "Log" }: { job: JobItem; title?: string }) {
  const lines = useQuery({ ...logQuery(job.id), refetchInterval: isActive(job) && LOG_POLL_MS }).data;
  const pane = useRef<HTMLDivElement>(null);
  useEffect(() => void pane.current?.scrollTo({ top: pane.current.scrollHeight }), [lines]);
  if (!lines?.length) return null;
  return (
    <Card title={title} flush>
      <div ref={pane} className="log" role="log" aria-label={title} tabIndex={0}>
        {lines.map(({ number, at, text }) => (
          <p key={number}>
            <time dateTime={at}>{CLOCK.format(new Date(at))}</time>
            <span className="verbatim">{text}</span>
          </p>
        ))}
      </div>
    </Card>
  );
}

interface UnfinishedProps {
  job: JobItem & Job;
  /** What the job is, such as "import" or "build". */
  noun: string;
  /** What to offer beside a retry, once it has failed. */
  children?: ReactNode;
  /** A form below tries it again. A retry beside it would ignore what was typed there. */
  hasForm?: boolean;
}

/** Stands in for the result of a job that has not succeeded. */
export function Unfinished({ job, noun, children, hasForm }: UnfinishedProps) {
  const control = !hasForm && <JobControl id={job.id} job={job} />;
  return (
    <>
      {job.status === "failed" && (
        <Failure title={`The ${noun} failed`} message={job.error ?? ""}>
          {children}
          {control}
        </Failure>
      )}
      {job.status === "cancelled" && (
        <div className="card">
          <Empty icon={Ban} title={`The ${noun} was cancelled`}>
            {control}
          </Empty>
        </div>
      )}
      {isActive(job) && (
        <div className="card empty">
          <Spinner />
          <strong role="status">{progress(job)}</strong>
          <p>The {noun} goes on if you leave this page.</p>
          {control}
        </div>
      )}
      <Log job={job} />
    </>
  );
}
