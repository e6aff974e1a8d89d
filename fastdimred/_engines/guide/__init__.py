"""The linear guide, which ranks moves by the penalised training loss of a ridge model."""
