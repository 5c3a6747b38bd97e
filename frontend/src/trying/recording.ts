// Browsers record in formats that the server does not read, so a recording is sent as WAV.

const HEADER_BYTES = 44;

/** Mono, in 16 bits, from the first channel. */
function wavOf(sound: AudioBuffer): ArrayBuffer {
  const samples = sound.getChannelData(0);
  const view = new DataView(new ArrayBuffer(HEADER_BYTES + 2 * samples.length));
  const tag = (at: number, text: string) =>
    new Uint8Array(view.buffer).set(new TextEncoder().encode(text), at);
  tag(0, "RIFF");
  view.setUint32(4, view.byteLength - 8, true);
  tag(8, "WAVEfmt ");
  view.setUint32(16, 16, true); // the bytes of the format, which follows
  view.setUint16(20, 1, true); // PCM
  view.setUint16(22, 1, true); // channels
  view.setUint32(24, sound.sampleRate, true);
  view.setUint32(28, 2 * sound.sampleRate, true); // bytes a second
  view.setUint16(32, 2, true); // bytes a frame
  view.setUint16(34, 16, true); // bits a sample
  tag(36, "data");
  view.setUint32(40, 2 * samples.length, true);
  samples.forEach((sample, at) =>
    view.setInt16(HEADER_BYTES + 2 * at, Math.round(32767 * Math.max(-1, Math.min(1, sample))), true),
  );
  return view.buffer;
}

export interface Recording {
  /** Releases the microphone, and gives what was recorded. */
  finish: () => Promise<File>;
  discard: () => void;
}

async function openMicrophone(): Promise<MediaStream> {
  if (!isSecureContext)
    throw new Error("A browser gives the microphone only to a page on HTTPS or localhost.");
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: { channelCount: 1 } });
  } catch (cause) {
    const isRefused = cause instanceof DOMException && cause.name === "NotAllowedError";
    throw new Error(isRefused ? "Allow this page to use the microphone." : "No microphone can be used.", {
      cause,
    });
  }
}

export async function startRecording(): Promise<Recording> {
  const stream = await openMicrophone();
  const recorder = new MediaRecorder(stream);
  const recorded = new Promise<Blob>((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
  recorder.start();

  function discard() {
    recorder.stop();
    for (const track of stream.getTracks()) track.stop();
  }

  async function finish() {
    discard();
    const encoded = await (await recorded).arrayBuffer();
    const sound = await new OfflineAudioContext(1, 1, 48000).decodeAudioData(encoded).catch(() => {
      throw new Error("Nothing was recorded. Speak a little longer.");
    });
    return new File([wavOf(sound)], "microphone.wav");
  }

  return { finish, discard };
}
