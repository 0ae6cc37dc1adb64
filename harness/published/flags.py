"""The footnote for each flag in the tables' `flag` column."""

NOTES = {
    "ablation_ahead": "In this ablation, leaving a loss term out does as well as the full method or better.",
    "asks_for_labels": (
        "This method starts with a fifth of the known classes' images labelled, asks for 500 hidden labels, and is "
        "scored on the test split, so it is not comparable."
    ),
    "avg_print": "An average gain that the table prints for this data set does not follow from its rows.",
    "below_both": "The printed All is under both Old and New, which is impossible.",
    "cars_is_aircraft": "Tables A7 and A8 print Aircraft's figures for Cars at batch 128; Table 1's are shown here.",
    "claim_batch": "The text has BIA ahead at every batch size, but Table A4 has Iso-Frob ahead at 64.",
    "claim_imbalance": "The gain under imbalance is in All and Old only: New is lower with BIA at this ratio.",
    "claim_memory": "The text puts BIA's extra memory at tens of MB; for SPTNet the table shows 348 MB.",
    "claim_metric": "The gain of 2.6 that the text quotes for this result is in New; the gain in All is 1.4.",
    "conflict": "Another paper prints a figure for this method that differs by over three points.",
    "delta_outside": "The gain in All is not between the gains in Old and New, which is impossible on one split.",
    "delta_print": "The printed gain in Old is 0.1 away from the difference between the printed rows.",
    "err_fraction": "The printed error is a fraction in a column of percentages.",
    "err_mismatch": "The printed error does not follow from the printed estimate of K.",
    "extra_labels": "This method also uses a taxonomy of the classes.",
    "gain_negative": "All is lower than without BIA here, although the text reports gains throughout.",
    "gain_small": "The gain in All is under one point, and the paper gives no spread over seeds.",
    "half_split": "All, Old and New imply that half the scored images were Old, so another split was probably scored.",
    "imbalance_split": "All, Old and New imply that 43 to 47% of the scored images were Old, against a third on CUB.",
    "label_inferred": "The table leaves this row unnamed; we read it as the one with BIA.",
    "mean_off": "The printed All is over half a point from the mean of Old and New weighted for the standard split.",
    "other_protocol": "This is novel class discovery with a ResNet-50, and cannot be compared with GCD results.",
    "realigned": "The printed row seems shifted by one column; these figures fit Herbarium19 and are assigned to it.",
    "same_without_k": "The same figures are printed with K known and with K estimated.",
    "selects_on_test": "The authors' code keeps the epoch that does best on the test split.",
    "variant_unknown": "The table does not say which DINOv2 weights or settings this figure is from.",
    "vicreg_ahead": "With CMS on Cars, Table 5 has VICReg ahead of BIA in All (57.8 against 57.4).",
}
