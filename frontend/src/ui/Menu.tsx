import { type ComponentProps, type KeyboardEvent, type ReactNode, useId, useRef } from "react";

const GAP = 6;

interface MenuProps extends ComponentProps<"button"> {
  /** What the button shows. */
  face: ReactNode;
  align?: "left" | "right";
}

/** A button that opens a list of buttons and links. The browser closes it on Escape or a click outside. */
export function Menu({ face, align = "right", children, ...button }: MenuProps) {
  const id = useId();
  const list = useRef<HTMLDivElement>(null);

  function place(opener: HTMLElement) {
    const { left, right, top, bottom } = opener.getBoundingClientRect();
    const { style } = list.current!;
    // It opens towards the larger part of the window.
    const below = top < innerHeight / 2;
    style.top = below ? `${bottom + GAP}px` : "";
    style.bottom = below ? "" : `${innerHeight - top + GAP}px`;
    style.maxHeight = `${(below ? innerHeight - bottom : top) - 3 * GAP}px`;
    if (align === "left") style.left = `${left}px`;
    else style.right = `${document.documentElement.clientWidth - right}px`;
  }

  function step(event: KeyboardEvent) {
    const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!direction || !list.current!.matches(":popover-open")) return;
    event.preventDefault();
    const items = [...list.current!.querySelectorAll<HTMLElement>("a, button:enabled")];
    const current = items.indexOf(document.activeElement as HTMLElement);
    items.at(current < 0 && direction < 0 ? -1 : (current + direction) % items.length)?.focus();
  }

  return (
    <>
      <button
        type="button"
        {...button}
        popoverTarget={id}
        onClick={({ currentTarget }) => place(currentTarget)}
        onKeyDown={step}
      >
        {face}
      </button>
      <div
        ref={list}
        id={id}
        popover="auto"
        className="menu"
        onKeyDown={step}
        onClick={({ target }) => (target as Element).closest("a, button") && list.current!.hidePopover()}
      >
        {children}
      </div>
    </>
  );
}
