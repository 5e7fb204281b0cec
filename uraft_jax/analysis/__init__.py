"""Operations on finished fields: selection by flags, statistics, plots, exports and evaluation."""
