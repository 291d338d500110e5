"""A job asks one question of many rows. Rows go in and predictions come out."""
