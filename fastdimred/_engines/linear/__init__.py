"""The incremental factorisation that least squares and LDA share."""
