export const formatName = (format: string) => (format === "tflite" ? "TFLite" : format.toUpperCase());
