"""Made-up messages."""

import numpy as np
import pandas as pd

_SENTENCE = """the a to you me at on see call later home lunch today soon meet bring milk train late
    ok sorry thanks love night work done will can need your"""
WORDS = _SENTENCE.split()
HOSTILE = [
    *["'); DROP TABLE data; --", '"', "\\", "*/", "??/", "%s", "{x}", "v1", "it's", "a_b"],
    *[
        "Straße",
        "STRASSE",
        "ΟΔΟΣ",
        "İyi",
        "\u212a",
        "ÉTÉ",
        "免费。",
        "£5",
        "हिन्दी।",
        "\xa0",
        "\t\r\n",
    ],
]


def messages(n, seed=0):
    """Give a frame of one column, and its labels. Spam has "claim" or "PRIZE!"."""
    random = np.random.default_rng(seed)
    words, is_spam = random.choice(WORDS, (n, 7)).astype(object), random.random(n) < 0.4
    words[is_spam, 3] = random.choice(["claim", "PRIZE!"], is_spam.sum())
    texts = [" ".join(random.permutation(row)) for row in words]
    return pd.DataFrame({"message": texts}), np.where(is_spam, "spam", "ham")
