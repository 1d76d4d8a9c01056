"""Operations tasks in their own units, each with a rule to beat."""
