# Seurat's weighted nearest neighbours and clustering, on the components in a folder.
# Writes seurat.txt there, and prints the seconds that those two steps took.
suppressMessages(library(Seurat))
folder <- commandArgs(trailingOnly = TRUE)[1]
layers <- lapply(c(ge = "ge.txt", pa = "pa.txt"), \(file) as.matrix(read.table(file.path(folder, file))))
cells <- paste0("cell", seq_len(nrow(layers$ge)))
counts <- Matrix::Matrix(1, 2, length(cells), dimnames = list(c("a", "b"), cells), sparse = TRUE)
object <- CreateSeuratObject(counts, assay = "ge")
object[["pa"]] <- CreateAssayObject(counts)
for (name in names(layers)) {
  components <- layers[[name]]
  dimnames(components) <- list(cells, paste0(name, "pc_", seq_len(ncol(components))))
  object[[paste0(name, "pc")]] <- CreateDimReducObject(components, key = paste0(name, "pc_"), assay = name)
}
dims <- unname(lapply(layers, \(components) seq_len(ncol(components))))
time <- system.time({
  object <- FindMultiModalNeighbors(object, list("gepc", "papc"), dims, verbose = FALSE)
  object <- FindClusters(object, graph.name = "wsnn", verbose = FALSE)
})
writeLines(as.character(Idents(object)), file.path(folder, "seurat.txt"))
cat(time[["elapsed"]])
