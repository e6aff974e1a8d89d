"""The top floor: public classes that validate, delegate and publish attributes."""
