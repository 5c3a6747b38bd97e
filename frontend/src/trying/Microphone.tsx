import { Mic, Square } from "lucide-react";
import { useEffect, useState } from "react";
import { Action } from "../ui/Actions";
import { Card } from "../ui/Card";
import { type Recording, startRecording } from "./recording";

const clock = (seconds: number) => `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;

export function Microphone({ send }: { send: (file: File) => Promise<unknown> }) {
  const [recording, setRecording] = useState<Recording>();
  const [seconds, setSeconds] = useState(0);
  useEffect(() => {
    if (!recording) return;
    const ticks = setInterval(() => setSeconds((passed) => passed + 1), 1000);
    return () => {
      clearInterval(ticks);
      recording.discard();
    };
  }, [recording]);

  async function toggle() {
    setSeconds(0);
    setRecording(recording ? undefined : await startRecording());
    if (recording) await send(await recording.finish());
  }

  return (
    <Card title="Use the microphone">
      <div className="row">
        <span className={recording ? "listening" : "muted"}>
          {recording ? `Recording, ${clock(seconds)}` : "It is sent when you stop."}
        </span>
        <Action
          className="primary push-right"
          icon={recording ? <Square aria-hidden /> : <Mic aria-hidden />}
          action={toggle}
        >
          {recording ? "Stop and send" : "Record"}
        </Action>
      </div>
    </Card>
  );
}
