"""Measures uncertainty for pixels and tokens: ``python -m benchmarks.masks DATA``.

DATA holds ``cells/tecom`` and ``cells/cellavision`` (Zheng et al., 2018), ``retinas`` (CHASE_DB1) and
``streets/{train,test}`` (CamVid), each with ``images/`` and ``masks/``; and ``tokens/uner_ewt`` (Mayhew et
al., 2024) and ``tokens/wnut17`` (Derczynski et al., 2017).
"""
