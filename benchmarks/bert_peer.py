"""DistilBERT under transformers, text in to text out, in batches of similar length."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from qa.answering.decoding import Answer, Passage, SpanDecoder

MODEL = "distilbert/distilbert-base-cased-distilled-squad"
_BATCH = 8


class BertReader:
    def __init__(self, precision: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.model = AutoModelForQuestionAnswering.from_pretrained(MODEL).eval()
        if precision == "int8":
            self.model = torch.ao.quantization.quantize_dynamic(self.model, {torch.nn.Linear})
        elif precision == "bfloat16":
            self.model = self.model.bfloat16()

    def answer(self, question: str, context: str) -> Answer:
        return self.answer_many([(question, context)])[0]

    def answer_many(self, pairs: Sequence[tuple[str, str]]) -> list[Answer]:
        """Passages are cut at the model's 512 pieces, which favours its speed."""
        answers = {}
        order = sorted(range(len(pairs)), key=lambda index: len("".join(pairs[index])))
        for first in range(0, len(order), _BATCH):
            chosen = order[first : first + _BATCH]
            questions, contexts = map(list, zip(*(pairs[index] for index in chosen), strict=True))
            encoded = self.tokenizer(questions, contexts, padding=True, truncation="only_second", return_tensors="pt")
            with torch.inference_mode():
                output = self.model(input_ids=encoded["input_ids"], attention_mask=encoded["attention_mask"])
            logits = torch.stack([output.start_logits, output.end_logits], 1).float().numpy()
            for row, (index, encoding) in enumerate(zip(chosen, encoded.encodings, strict=True)):
                inside = np.array([sequence == 1 for sequence in encoding.sequence_ids])
                passage = Passage(contexts[row], *np.array(encoding.offsets)[inside].T, logits[row][:, inside])
                answers[index] = SpanDecoder(max_answer=30).answers(passage, 1)[0]
        return [answers[index] for index in range(len(pairs))]
