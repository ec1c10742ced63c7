"""From FASTQ and BAM to molecules: STARsolo, barcodes and UMIs."""
