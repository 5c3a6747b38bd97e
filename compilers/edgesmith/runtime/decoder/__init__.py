"""What a decoder's bundle has besides its network: the C of the generation loop and the sampler, and an example."""

from edgesmith.runtime.decoder.recognise import DECODER_RULE, NO_LOOP, Decoder, find_decoder, obstacle_note
from edgesmith.runtime.decoder.sources import DecoderSources, is_decoder_file, program_files

__all__ = [
    "DECODER_RULE",
    "NO_LOOP",
    "Decoder",
    "DecoderSources",
    "find_decoder",
    "is_decoder_file",
    "obstacle_note",
    "program_files",
]
