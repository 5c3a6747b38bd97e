import { Check, Copy } from "lucide-react";
import { useRef, useState } from "react";

/** Text to paste elsewhere, such as a command. */
export function Copyable({ label, text }: { label: string; text: string }) {
  const block = useRef<HTMLPreElement>(null);
  const [copied, setCopied] = useState<string>();

  async function copy() {
    // A page served over plain HTTP from another machine has no clipboard API.
    if (isSecureContext) await navigator.clipboard.writeText(text);
    else {
      getSelection()!.selectAllChildren(block.current!);
      document.execCommand("copy");
    }
    setCopied(text);
  }

  return (
    <div className="copyable" role="group" aria-label={label}>
      <pre ref={block} tabIndex={0}>
        {text}
      </pre>
      <button type="button" className="small" onClick={() => void copy()}>
        {copied === text ? <Check aria-hidden /> : <Copy aria-hidden />}
        <span aria-live="polite">{copied === text ? "Copied" : "Copy"}</span>
      </button>
    </div>
  );
}
