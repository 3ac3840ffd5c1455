"""Maps the names of contact groups and job titles to the roles that rule sets use."""

import re
from collections.abc import Iterable

# In order of precedence: a person who matches several roles gets the first.
_PATTERNS_BY_ROLE = {
    "boss": "boss(es)?|supervisor|chef|chefin|vorgesetzter?|patron",
    "director": "directors?|direktor(in)?|directeur|directrice",
    "legal": "legal|lawyers?|solicitors?|anwalt|anwältin|avocate?s?",
    "partner": "spouse|wife|husband",
    "family": "family|relatives|familie|verwandte|famille",
    "client": "clients?|customers?|kunden?",
    "manager": "managers?",
    "friend": "friends?|freunde?|amie?s?",
    "supplier": "suppliers?|lieferant(en)?|fournisseurs?",
    "colleague": "colleagues?|co-?workers?|work|kollegen|collègues?",
    "newsletter": "newsletters?",
}
# The first roles protect mail, so their bonus exceeds every source's priority and no other role can override them.
_PROTECTIVE_ROLE_COUNT = 5
_PROTECTIVE_ROLE_BONUS = 10
_OTHER_ROLE_BONUS = 0.5

# The bonus that is added to a source's claim priority when it reports a role. The rank breaks ties.
ROLE_PRIORITIES = {
    role: (_PROTECTIVE_ROLE_BONUS if rank < _PROTECTIVE_ROLE_COUNT else _OTHER_ROLE_BONUS) - rank / 100
    for rank, role in enumerate(_PATTERNS_BY_ROLE)
}


def match_role(labels: Iterable[str], default: str) -> str:
    """Return the role of highest precedence that matches one of `labels`, or `default` if none does."""
    non_empty_labels = [label for label in labels if label]
    for role, pattern in _PATTERNS_BY_ROLE.items():
        if any(re.fullmatch(pattern, label, re.IGNORECASE) for label in non_empty_labels):
            return role
    return default
