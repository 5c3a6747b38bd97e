import { Maximize, ZoomIn, ZoomOut } from "lucide-react";
import { type KeyboardEvent, type MouseEvent, useEffect, useRef } from "react";
import { type Scene, tabAt, vertexAt } from "./scene";
import { Viewport } from "./Viewport";

const ZOOM_STEP = 1.4;
const PAN_STEP = 80;

interface GraphCanvasProps {
  scene: Scene;
  busy: boolean;
  /** Takes a place in the diagram. */
  onSelect: (vertex: number | undefined) => void;
  /** Folds a block, or opens it. */
  onToggle: (block: number) => void;
}

export function GraphCanvas({ scene, busy, onSelect, onToggle }: GraphCanvasProps) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const minimap = useRef<HTMLCanvasElement>(null);
  const viewport = useRef<Viewport>(null);
  const { selected, diagram } = scene;

  useEffect(() => {
    const created = new Viewport(canvas.current!, minimap.current!);
    viewport.current = created;
    return () => created.dispose();
  }, []);
  useEffect(() => viewport.current?.show(scene), [scene]);

  const zoomIn = () => viewport.current?.zoomBy(ZOOM_STEP);
  const zoomOut = () => viewport.current?.zoomBy(1 / ZOOM_STEP);
  const fit = () => viewport.current?.fit();

  function toggleAround(place: number | undefined) {
    const block = diagram.vertices[place ?? -1]?.block;
    if (block !== undefined) onToggle(block);
  }

  function under(event: MouseEvent) {
    const point = viewport.current!.locate(event.nativeEvent);
    const vertex = vertexAt(scene, point);
    return { vertex, tab: vertex === undefined ? tabAt(scene, point) : undefined };
  }

  function onKeyDown(event: KeyboardEvent) {
    const last = diagram.vertices.length - 1;
    const actions: Record<string, () => void> = {
      ArrowDown: () => onSelect(Math.min(last, (selected ?? -1) + 1)),
      ArrowUp: () => onSelect(Math.max(0, (selected ?? 1) - 1)),
      ArrowLeft: () => viewport.current?.panBy(-PAN_STEP, 0),
      ArrowRight: () => viewport.current?.panBy(PAN_STEP, 0),
      Home: () => onSelect(0),
      End: () => onSelect(last),
      Escape: () => onSelect(undefined),
      Enter: () => toggleAround(selected),
      "+": zoomIn,
      "=": zoomIn,
      "-": zoomOut,
      "0": fit,
    };
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  return (
    <>
      <canvas
        ref={canvas}
        className="graph-canvas"
        tabIndex={0}
        role="application"
        aria-label="Graph. The up and down arrows step through its nodes."
        aria-busy={busy}
        onKeyDown={onKeyDown}
        onClick={(event) => {
          const { vertex, tab } = under(event);
          event.currentTarget.focus();
          if (tab === undefined) onSelect(vertex);
          else onToggle(tab);
        }}
        onDoubleClick={(event) => toggleAround(under(event).vertex)}
        onMouseMove={(event) => {
          const { vertex, tab } = under(event);
          event.currentTarget.style.cursor = (vertex ?? tab) === undefined ? "" : "pointer";
        }}
      />
      <canvas ref={minimap} className="minimap" role="img" aria-label="Minimap" />
      <div className="graph-tools">
        <button className="icon" aria-label="Zoom in" title="Zoom in (+)" onClick={zoomIn}>
          <ZoomIn aria-hidden />
        </button>
        <button className="icon" aria-label="Zoom out" title="Zoom out (-)" onClick={zoomOut}>
          <ZoomOut aria-hidden />
        </button>
        <button className="icon" aria-label="Fit" title="Fit (0)" onClick={fit}>
          <Maximize aria-hidden />
        </button>
      </div>
    </>
  );
}
